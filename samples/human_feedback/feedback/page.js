const $ = (id) => document.getElementById(id);
const KEYS = { arrowleft: "left", arrowright: "right", arrowdown: "equal", s: "skip" };
const CHOICES = [...document.querySelectorAll("[data-choice]")];
// Nobody judges a pair in less time, so an earlier press was meant for the pair before it.
const PAUSE_MS = 500;
const PATIENCE_MS = 2000;
const REFRESH_MS = 2000;
const UNREACHABLE = "The script cannot be reached. Start it again on this folder with " +
  `--port ${location.port}, and then retry. On another port, open the address that it prints.`;

let shown = null; // The server's progress, as this tab last saw it.
let shownText = "";
let requests = Promise.resolve(); // Each waits for the one before it.
let unanswered = 0;
let correcting = false; // The latest press was an Undo, whose pair has been seen already.
let pause = null;
let clipsVisible = false;

function say(text, isError) {
  $("status").textContent = text;
  $("status").className = isError ? "error" : "";
}

function enableButtons() {
  const enable = (button, on) => button.setAttribute("aria-disabled", String(!on));
  for (const button of CHOICES) {
    enable(button, unanswered ? correcting : pause === null && canChoose(button));
  }
  enable($("undo"), shown?.latest || (shown && unanswered));
}

function canChoose(button) {
  return shown?.pair != null && (clipsVisible || button.dataset.choice === "skip");
}

function inTurn(isUndo, work) {
  correcting = isUndo;
  unanswered += 1;
  clearTimeout(pause);
  enableButtons();
  requests = requests.then(work).then(() => {
    unanswered -= 1;
    clearTimeout(pause);
    pause = correcting ? null : setTimeout(endPause, PAUSE_MS);
    enableButtons();
  });
}

function endPause() {
  pause = null;
  enableButtons();
}

async function request(path, body) {
  let reply, text;
  try {
    reply = await fetch(path, body && { method: "POST", body: JSON.stringify(body) });
    text = await reply.text();
  } catch {
    throw new Error(body ? `Not saved, as far as this page knows. ${UNREACHABLE}` : UNREACHABLE);
  }
  if (!reply.ok) throw Object.assign(new Error(text), { status: reply.status });
  return text;
}

async function loadClip(image, number) {
  const path = `/clips/${number}.gif`;
  image.style.visibility = "hidden"; // Or the clip before would play until this one has come.
  const loaded = await new Promise((resolve) => {
    image.onload = () => resolve(true);
    image.onerror = () => resolve(false);
    image.src = path;
  });
  image.style.visibility = "";
  if (loaded) return;
  await request(path); // An image gives no cause, but the server does.
  throw new Error(`${shown.folder}${path} is damaged.`);
}

async function show(progress) {
  if (shown && shown.folder_id !== progress.folder_id) {
    throw new Error(`The script now serves other clips, from ${progress.folder}. Reload the page.`);
  }
  shown = progress;
  const { pair, done, total, scripted, latest } = progress;
  $("bar").max = total;
  $("bar").value = done;
  $("count").textContent = `${done} of ${total} labelled`;
  if (scripted) $("count").textContent += `, ${scripted} of them by --scripted,`;
  $("folder").textContent = `in ${progress.folder}`;
  $("latest").textContent = latest ? `pair ${latest.pair + 1}: ${latest.choice}` : "";
  $("command").textContent = progress.command;
  $("next").textContent = progress.next;
  $("pair").hidden = pair === null;
  $("finished").hidden = pair !== null;
  clipsVisible = false;
  if (pair === null) return;
  try {
    await Promise.all([loadClip($("left"), 2 * pair), loadClip($("right"), 2 * pair + 1)]);
  } catch (error) {
    throw new Error(
      `Pair ${pair + 1} cannot be shown. ${error.message} Reload when that is mended, or skip it.`,
    );
  }
  clipsVisible = true;
}

// The page moves on only once the server has answered, which it does after writing to disk.
async function ask(path, body, confirmation) {
  const impatience = setTimeout(say, PATIENCE_MS,
    "The script has not answered yet. It may be suspended, or waiting for its database.", true);
  let outcome = "";
  try {
    let refusal = null;
    const progress = await request(path, body).catch((error) => {
      if (error.status !== 409) throw error;
      // This tab is behind another, so it catches up.
      refusal = outcome = error.message;
      return request("/progress");
    });
    outcome = refusal ?? confirmation;
    shownText = progress;
    await show(JSON.parse(progress));
    say(outcome, refusal !== null);
  } catch (error) {
    say(`${outcome} ${error.message}`.trim(), true);
  }
  clearTimeout(impatience);
}

function onPress(button, action) {
  button.addEventListener("click", (event) => {
    const secondOfDoubleClick = event.detail > 1;
    if (!secondOfDoubleClick && button.getAttribute("aria-disabled") === "false") action();
  });
}

for (const button of CHOICES) {
  onPress(button, () => inTurn(false, async () => {
    if (!canChoose(button)) return;
    const [{ folder_id, pair }, { choice }] = [shown, button.dataset];
    await ask("/label", { folder_id, pair, choice }, `Saved pair ${pair + 1}: ${choice}.`);
  }));
}
onPress($("undo"), () => inTurn(true, async () => {
  if (!shown.latest) return;
  const { pair, choice } = shown.latest;
  await ask("/undo", { folder_id: shown.folder_id, pair, choice }, `Took back pair ${pair + 1}.`);
}));
document.addEventListener("keydown", (event) => {
  // A held Enter would press the button that has the focus again and again.
  if (event.repeat && event.key === "Enter") event.preventDefault();
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const key = event.key.toLowerCase();
  const button = key === "u" ? $("undo") : CHOICES.find((one) => one.dataset.choice === KEYS[key]);
  if (!button) return;
  event.preventDefault();
  if (!event.repeat) button.click();
});
const refresh = () => inTurn(false, () => ask("/progress", undefined, ""));
// The end screen has no button to press, by which it would learn of another tab's Undo.
setInterval(async () => {
  if (shown?.pair !== null || unanswered) return;
  const progress = await request("/progress").catch(() => null);
  if (progress && progress !== shownText && !unanswered) refresh();
}, REFRESH_MS);
refresh();
