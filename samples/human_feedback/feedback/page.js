const $ = (id) => document.getElementById(id);
const KEYS = { ArrowLeft: "left", ArrowRight: "right", ArrowDown: "equal", s: "skip", S: "skip" };
let pair = null;
let busy = false;

function show(progress) {
  pair = progress.pair;
  $("bar").max = progress.total;
  $("bar").value = progress.done;
  $("count").textContent = `${progress.done} of ${progress.total} labelled`;
  $("undo").disabled = !progress.can_undo;
  $("pair").hidden = pair === null;
  $("finished").hidden = pair !== null;
  if (pair === null) return;
  $("left").src = `/clips/${2 * pair}.gif`;
  $("right").src = `/clips/${2 * pair + 1}.gif`;
}

function say(text, isError) {
  $("status").textContent = text;
  $("status").className = isError ? "error" : "";
}

// The page moves on only once the server has answered, which it does after writing to disk.
async function ask(path, body, confirmation) {
  if (busy) return;
  busy = true;
  try {
    const reply = await fetch(path, body && { method: "POST", body: JSON.stringify(body) });
    if (reply.status === 409) show(await (await fetch("/progress")).json());
    if (!reply.ok) throw new Error(await reply.text());
    show(await reply.json());
    say(confirmation, false);
  } catch (error) {
    const cause = error instanceof TypeError ? "The script is no longer running." : error.message;
    say(`Not saved. ${cause}`, true);
  } finally {
    busy = false;
  }
}

function choose(choice) {
  if (pair !== null) ask("/label", { pair, choice }, `Saved pair ${pair + 1}: ${choice}.`);
}

for (const button of document.querySelectorAll("[data-choice]")) {
  button.addEventListener("click", () => choose(button.dataset.choice));
}
$("undo").addEventListener("click", () => ask("/undo", {}, "The last label is taken back."));
document.addEventListener("keydown", (event) => {
  if (event.repeat || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key.toLowerCase() === "u") $("undo").click();
  else if (event.key in KEYS) choose(KEYS[event.key]);
  else return;
  event.preventDefault();
});
ask("/progress", undefined, "");
