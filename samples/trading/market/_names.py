"""What the names of columns, months and tickers mean, in the languages that exports come in."""

import functools
import re
import unicodedata

from market.options import FileError

PRICES = ("open", "high", "low", "close")
COLUMNS_FLAG = "Say what each column holds, as in --columns date,open,high,low,close,-,volume."
SEPARATOR_FLAG = "If the cells were cut in the wrong places, give --separator."

# Names after a semicolon count only where a file has none of those before it.
_NAMES = {
    "date": """date, datetime, date time, date and time, trade date, trading date, tradedate,
        dtyyyymmdd, datum, data, fecha, dato, tarih, tanggal, seance, handelstag, дата, дата торгов,
        дата и время, 日期, 交易日期, 日付, 날짜, 일자; timestamp, time stamp, open time, opentime,
        unix, unix timestamp, epoch, day, month, week, index, begin, dt, ts, t""",
    "time": """time, gmt time, local time, utc time, time utc, zeit, uhrzeit, heure, hora, ora,
        czas, tijd, saat, время, 时间, 時刻, 時間, 시간""",
    "open": """open, opening, eroffnung, eroffn, eroffnungskurs, erster, ouverture, ouv, apertura,
        abertura, otwarcie, acilis, oppning, oppningskurs, pembukaan, открытие, откр, открытия,
        开盘, 开盘价, 開盤, 開盤價, 始値, 시가; first, premier, o""",
    "high": """high, highest, hoch, hochst, hochstkurs, tageshoch, haut, plus haut, maximo, maxima,
        massimo, najwyzszy, hoog, hoogste, yuksek, hogst, hogsta, tertinggi, максимум, макс,
        максимальная, 最高, 最高价, 最高價, 高, 高値, 고가; max, maximum, h""",
    "low": """low, lowest, tief, tiefst, tiefstkurs, tagestief, bas, plus bas, minimo, minima,
        najnizszy, laag, laagste, dusuk, lagst, lagsta, terendah, минимум, мин, минимальная, 最低,
        最低价, 最低價, 低, 安値, 저가; min, minimum, l""",
    "close": """close, closing, close last, schluss, schlusskurs, cloture, clot, fermeture, cierre,
        fechamento, chiusura, zamkniecie, slot, slotkoers, kapanis, stangning, slutkurs, закрытие,
        закр, закрытия, 收盘, 收盘价, 收盤, 收盤價, 終値, 종가; last, ltp, settle, zuletzt, letzter,
        dernier, ultimo, ostatnio, laatste, simdi, son, senaste, terakhir, посл, c; price, kurs,
        cours, precio, preco, prezzo, koers, цена""",
    "adj close": """adj close, adjusted close, adjclose, close adj, close adjusted, adjusted,
        adjusted closing, cierre ajustado, cloture ajustee, fechamento ajustado,
        chiusura aggiustata, bereinigter schlusskurs, 調整後終値""",
    "volume": """stucke, stuecke, stuck; volume, vol, volumen, wolumen, hacim, hac, volym, объем,
        成交量, 交易量, 出来高, 거래량; tickvol, tick volume, total volume, shares traded,
        total traded quantity, v""",
    "ticker": """ticker, tickers, symbol, symbols, ticker symbol, stock symbol, stock ticker,
        тикер; secid, ts code, code, stock code, isin, wkn, pair, instrument, stock, security,
        asset, simbolo, 代码, 股票代码; name, company, company name, stock name""",
}
_MEANINGLESS = {"price", "px", "prc", "цена", "de", "cours", "precio", "preco", "prezzo", "in"}
_MEANINGLESS |= {"usd", "eur", "gbp", "chf", "jpy", "cny", "inr", "cad", "aud", "rub", "руб"}
_NO_TICKER = re.compile(
    r"(?i)(pre|prev\w*|prior|yesterday|next|lag|adj\w*|change|chg|pct|diff|avg|log|time|date|\d+w\w*)"
    r"([._-]|$)"
)
_UNIT = re.compile(r"[(\[].*")
_CHANGES_THE_MEANING = re.compile(r"(?i)\b(adj|prev|change|chg)")

_MONTHS = (
    "jan janv january januar janner janvier ene enero gen gennaio janeiro januari янв января "
    "январь",
    "feb february februar fev fevr fevrier febrero febbraio fevereiro februari фев февр февраля "
    "февраль",
    "mar march marz mrz maerz mars marzo marco mrt maart мар март марта",
    "apr april avr avril abr abril aprile апр апреля апрель",
    "may mai mayo mag maggio maio mei май мая",
    "jun june juni juin junio giu giugno junho июн июня июнь",
    "jul july juli juil juillet julio lug luglio julho июл июля июль",
    "aug august aout ago agosto augustus авг августа август",
    "sep sept september septembre septiembre set settembre setembro сен сент сентября сентябрь",
    "oct october okt oktober octobre octubre ott ottobre out outubro окт октября октябрь",
    "nov november novembre noviembre novembro ноя нояб ноября ноябрь",
    "dec december dez dezember decembre dic diciembre dicembre dezembro дек декабря декабрь",
)
FILLER = re.compile(
    r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|st|nd|rd|th|er|of|de|at|г"
    r"|mo|di|mi|do|fr|sa|so|(mon|diens|donners|frei|sams|sonn)tag|mittwoch"
    r"|(lun|mar|mercre|jeu|vendre|same)di|dimanche"
)
"""Words that a date may have beside its day, month and year."""

MISSING = frozenset(
    ["", "-", "--", "–", "—", ".", "null", "nan", "na", "n/a", "#n/a", "<na>", "none", "n/d", "\\n"]
)
CURRENCY = r"[A-Z]{0,2}[$€£¥₽₹₩₺₿₴₪฿￥]|[A-Z]{3}T?|Rs\.?|Rp|Fr\.|kr\.?|zł|Kč|руб\.?|р\.|円|元"
POWERS = {
    **dict.fromkeys(["k", "tsd", "тыс", "к"], 3),
    **dict.fromkeys(["m", "mm", "mn", "mio", "mln", "млн", "м"], 6),
    **dict.fromkeys(["b", "bn", "mrd", "mld", "млрд"], 9),
    **{"t": 12, "万": 4, "亿": 8, "億": 8},
}
TOTAL = re.compile(r"Totals?:?|Summe|Итого")
EVENT = re.compile(r"(?i)dividend|split|capital gain")
SUMMARY = re.compile(
    r"\b((sub)?totals?|totale?|totaal|sum|summe|gesamt\w*|average|avg|mean|durchschnitt|moyenne"
    r"|promedio|media|min|max|minimum|maximum|highest|lowest|count|итого|всего|среднее|合计)\b"
)


def plain(text: str) -> str:
    """Lower-case words, without accents or punctuation."""
    letters = unicodedata.normalize("NFKD", text.casefold().replace("ı", "i"))
    bare = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(re.findall(r"[^\W_]+", bare))


_MEANINGS = {
    plain(name): (field, rank)
    for field, ranks in _NAMES.items()
    for rank, names in enumerate(ranks.split(";"))
    for name in names.split(",")
}
FIELDS = tuple(_NAMES)
MONTHS = {plain(name): names[:3] for names in _MONTHS for name in names.split()}


@functools.lru_cache(maxsize=1000)
def meaning(name: str) -> tuple[str, int] | None:
    """The field that a header's cell names, and a rank: the lowest of a file's is the surest."""
    if "%" in name or len(name) > 200:
        return None
    name = re.sub(r"^\d+[a-z]?\. ", "", name)  # Alpha Vantage numbers its columns.
    forms = [name, re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)]
    if (unit := _UNIT.search(name)) and not _CHANGES_THE_MEANING.search(unit[0]):
        forms.append(name[: unit.start()])
    for words in map(plain, forms):
        fewer = " ".join(word for word in words.split() if word not in _MEANINGLESS)
        if found := _MEANINGS.get(words) or _MEANINGS.get(fewer):
            return found
    if re.fullmatch(r"Volume[ _][A-Z]{3,5}", name):  # In a coin.
        return "volume", 1
    # Copied from Yahoo's page, a name runs on into its tooltip.
    if found_text := re.match(r"(adj close|close) (adjusted )?close price adjusted", plain(name)):
        return found_text[1], 0
    return None


def field(name: str) -> str | None:
    return found[0] if (found := meaning(name)) else None


def split_ticker(name: str) -> tuple[str, str] | None:
    """The field's name and the ticker in `AAPL.Close`, `Close_AAPL` or `('Close', 'AAPL')`."""
    if len(name) > 200:
        return None
    word = r"(?P<field>adj[ ._]?close|adjusted|open|high|low|close|volume)"
    ticker, gap = r"(?P<ticker>[\w^][\w^=.&/-]*?)", r"[ ._,:'(-]+"
    for form in (f"{word}{gap}{ticker}", f"{ticker}{gap}{word}"):
        if found := re.fullmatch(form, name.strip("(')"), re.IGNORECASE):
            return None if _NO_TICKER.match(found["ticker"]) else (found["field"], found["ticker"])
    return None


def pick_ticker(tickers: list[str], wanted: str | None) -> str:
    """Case does not count, and AAPL finds AAPL.US."""
    known = list({ticker.upper(): ticker for ticker in tickers}.values())
    if wanted is None:
        if len(known) > 1:
            raise FileError(f"It has several tickers: {listing(known)}. Pick one with --ticker.")
        return known[0]
    found = [ticker for ticker in known if ticker.upper() == wanted.upper()]
    found = found or [ticker for ticker in known if ticker.upper().startswith(f"{wanted.upper()}.")]
    if len(found) != 1:
        raise FileError(f"--ticker {wanted} is not one of its tickers: {listing(known)}.")
    return found[0]


def listing(names: list[str]) -> str:
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(repr(name[:40]) for name in names[:8]) + more
