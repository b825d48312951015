"""Exports of one set of bars, in every shape that we know, must all give those bars."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from market.options import FileError, FileOptions
from market.reader import read_prices

DAYS = [datetime(2023, 12, 20) + timedelta(i) for i in range(30)]
CLOSES = [985.25 + 1.5 * i + 7 * (i % 3) for i in range(30)]  # They cross 1,000.
BARS = [
    (day, open, max(open, close) + 2.5, min(open, close) - 1.25, close, 1_200_000 + 10_000 * i)
    for i, (day, open, close) in enumerate(zip(DAYS, [984, *CLOSES], CLOSES, strict=False))
]
HEADER = "Date,Open,High,Low,Close,Volume"
ROW = "{d:%Y-%m-%d},{o},{h},{l},{c},{v}"


def export(header=HEADER, row=ROW, price="{:.2f}".format, bars=BARS):
    lines = [header] if header else []
    for i, (d, *prices, v) in enumerate(bars):
        named = dict(zip("ohlc", map(price, prices), strict=True))
        s = int(d.replace(tzinfo=UTC).timestamp())
        extras = dict(s=s, serial=s // 86400 + 25569, millions=v / 1e6, thousands=v // 1000)
        lines.append(row.format(i=i, d=d, v=v, **named, **extras))
    return "\n".join(lines) + "\n"


def grouped(group, decimal, form="{}"):
    return lambda x: form.format(f"{x:,.2f}".translate({ord(","): group, ord("."): decimal}))


def semicolons(header=HEADER, date="{d:%d.%m.%Y}", price=grouped("", ",")):  # noqa: B008
    return export(header.replace(",", ";"), date + ";{o};{h};{l};{c};{v}", price)


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(members, packing="gz"):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=f"w:{packing}") as archive:
        for name, text in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return file.getvalue()


def edited(line, text):
    lines = CLEAN.splitlines()
    lines[line - 1] = text
    return "\n".join(lines) + "\n"


def frame(scale=1):
    table = pd.DataFrame(BARS, columns=HEADER.split(",")).set_index("Date")
    return table[["Close", "High", "Low", "Open", "Volume"]] * scale


def yfinance(**tickers):
    return pd.concat(tickers, axis=1, names=["Ticker", "Price"])


CLEAN = export()
LINES = CLEAN.splitlines(keepends=True)
FINAM = "<TICKER>;<PER>;<DATE>;<TIME>;<OPEN>;<HIGH>;<LOW>;<CLOSE>;<VOL>"
FINAM_ROW = "SBER;D;{d:%Y%m%d};000000;{o};{h};{l};{c};{v}"
BINANCE = "{s}000,{o},{h},{l},{c},{v},{s}999,5.5,17,1.5,2.5,0"
QUOTED = '"{o}","{h}","{l}","{c}"'


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "prices"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_prices(path, FileOptions(**options))

    return read


def read_in(code_page, read, text):
    """The Western code page needs no flag. Any other must be asked for."""
    data = text.encode(code_page)
    if code_page == "cp1252":
        return read(data)
    with pytest.raises(FileError, match="--encoding"):
        read(data)
    return read(data, encoding=code_page)


def rows_of(prices):
    return list(zip(*(column.tolist() for column in vars(prices.bars).values()), strict=True))


SHAPES = {
    "clean": CLEAN,
    "finam": export(FINAM, FINAM_ROW),
    "finam with commas": export(FINAM, FINAM_ROW).replace(";", ","),
    "finam without ticker": export(FINAM[15:], FINAM_ROW[7:]),
    "finam without header": export("", FINAM_ROW),
    "finam without either": export("", FINAM_ROW[7:]),
    "finam yymmdd": export(FINAM, FINAM_ROW.replace("%Y", "%y")),
    "finam ddmmyy": export(FINAM, FINAM_ROW.replace("%Y%m%d", "%d%m%y")),
    "finam dd/mm/yy": export(FINAM, FINAM_ROW.replace("%Y%m%d};000000", "%d/%m/%y};00:00")),
    "finam via a spreadsheet": export(FINAM, FINAM_ROW.replace("000000", "0"), grouped("", ",")),
    "finam as floats": export(FINAM, FINAM_ROW.replace("};000000", "}.0;0.0")),
    "finam with a total": export(FINAM, FINAM_ROW) + "Total;;607096500;0;1;2;3;4;5\n",
    "binance with grouped digits": export(
        "", BINANCE.replace(",", ";").replace("{s}000", "{s:,},000") + ";"
    ),
    "yfinance with day numbers": export(
        "Price,Close,High,Low,Open,Volume\nTicker,X,X,X,X,X\nDate,,,,,",
        "{serial},{c},{h},{l},{o},{v}",
    ),
    "full-width digits": CLEAN.replace("9", "９").replace("e,V", "e\u200b,V"),
    "stooq bulk": export(FINAM + ";<OPENINT>", FINAM_ROW + ";0").replace(";", ","),
    "yahoo": export(
        "Date,Open,High,Low,Close,Adj Close,Volume", ROW.replace("{c}", "{c},{l}")
    ).replace("\n2024-01-02", "\n2023-11-05,null,null,null,null,null,null\n2024-01-02"),
    "yahoo's page": export(
        "Date\tOpen\tHigh\tLow\tClose*\tAdj Close**\tVolume",
        "{d:%b %d, %Y}\t{o}\t{h}\t{l}\t{c}\t{c}\t{v:,}",
        grouped(",", "."),
    )
    + "Jan 5, 2024\t0.24 Dividend\nJan 6, 2024\t4:1 Stock Split\n*Close price adjusted for splits.",
    "yfinance": yfinance(AAPL=frame()).swaplevel(axis=1).to_csv(),
    "yfinance by ticker": yfinance(AAPL=frame()).to_csv(),
    "yfinance with a reset index": yfinance(X=frame()).swaplevel(axis=1).reset_index().to_csv(),
    "yfinance in New York": frame().tz_localize("America/New_York").assign(Dividends=0).to_csv(),
    "yfinance in Tokyo": frame().tz_localize("Asia/Tokyo").to_csv(),
    "pandas with row numbers": frame().reset_index().to_csv(),
    "pandas with no name for its index": frame().rename_axis(None).to_csv(),
    "row numbers that look like dates": export("index," + HEADER, "450{i:02}," + ROW)
    + "45099,"
    + LINES[1],
    "a ticker with a hash": export("Symbol," + HEADER, "#ACME," + ROW),
    "pandas, saved twice": export("Unnamed: 0," + HEADER, "{i}," + ROW),
    "binance": export("", BINANCE),
    "binance in microseconds": export("", BINANCE.replace("000", "000000")),
    "binance across its change of unit": export("", BINANCE, bars=BARS[:9])
    + export("", BINANCE.replace("000", "000000"), bars=BARS[9:]),
    "binance futures": export(
        "open_time,open,high,low,close,volume,close_time,quote_volume,count,taker_buy_volume,"
        "taker_buy_quote_volume,ignore",
        BINANCE,
    ),
    "nasdaq": export(
        "Date,Close/Last,Volume,Open,High,Low",
        "{d:%m/%d/%Y},${c},{v},${o},${h},${l}",
        bars=BARS[::-1],
    ),
    "investing.com": export(
        '\ufeff"Date","Price","Open","High","Low","Vol.","Change %"',
        '"{d:%m/%d/%Y}","{c}","{o}","{h}","{l}","{millions:.2f}M","-0.5%"',
        grouped(",", "."),
        BARS[::-1],
    )
    + '"","Highest:1,045.25","Lowest:982.75","Difference:62.50","Average:1,014","Change %:5"\n',
    "investing.com in German": export(
        '"Datum","Zuletzt","Eröffn.","Hoch","Tief","Vol.","+/- %"',
        '"{d:%d.%m.%Y}","{c}","{o}","{h}","{l}","{thousands},00K","0,5%"',
        grouped(".", ","),
    ),
    "metatrader 4": export("", "{d:%Y.%m.%d},00:00,{o},{h},{l},{c},{v}"),
    "metatrader 5": export(
        "<DATE>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\t<VOL>\t<SPREAD>",
        "{d:%Y.%m.%d}\t{o}\t{h}\t{l}\t{c}\t7\t{v}\t1",
    ),
    "tradingview": export("time,open,high,low,close,Volume,Volume MA", "{s},{o},{h},{l},{c},{v},"),
    "dukascopy": export(
        HEADER.replace("Date", "Local time"),
        ROW.replace("%Y-%m-%d}", "%d.%m.%Y} 00:00:00.000 GMT+0200"),
    ),
    "cryptodatadownload": export(
        "A title\nunix,date,symbol,open,high,low,close,Volume BTC,Volume USD",
        "{s},{d},BTC/USD,{o},{h},{l},{c},{v},9",
    ),
    "alpha vantage": export("date,1. open,2. high,3. low,4. close,5. volume"),
    "quantmod": export('"X.Open" "X.High" "X.Low" "X.Close" "X.Volume"', ROW.replace(",", " ")),
    "r with row names": export(HEADER, '"{i}",' + ROW),
    "flattened names": export("Date,Open_BRK-B,High_BRK-B,Low_BRK-B,Close_BRK-B,Volume_BRK-B"),
    "nse": export(
        "Date ,series ,OPEN ,HIGH ,LOW ,PREV. CLOSE ,ltp ,close ,52W H ,VOLUME ",
        "{d:%d-%b-%Y},EQ,{o},{h},{l},{o},{l},{c},9999,{v}",
    ),
    "longer names": export("Trade Date,Open Price,High Price,Low Price,ClosePrice,Total Volume"),
    "units": export("Date (UTC),Open ($),High ($),Low ($),Close [USD],Volume (shares)"),
    "other order": export("VOLUME,low,Close,date,High,open", "{v},{l},{c},{d:%Y-%m-%d},{h},{o}"),
    "date last": export("Open,High,Low,Close,Volume,Date", "{o},{h},{l},{c},{v},{d:%Y-%m-%d}"),
    "titles": "Price of ACME, Inc.\nLast price,12.5\nDate,2024-03-01\n2024-03-01,x\n\n" + CLEAN,
    "a summary above": "Open,High,Low,Close\n1,2,1,2\n" + CLEAN,
    "a row of units": export(HEADER + "\n,USD,USD,USD,USD,shares"),
    "sep line": "sep=;\n" + semicolons(),
    "footer": CLEAN + "\nTotal,1,2,3,4,5\nSource: a broker, 2024\n30 rows\n2024-03-01\n",
    "comments": edited(9, "# " + LINES[3] + LINES[8].strip()),
    "blank rows and columns": export("," + HEADER + ",,", "," + ROW + ",,\n,,,,,,,,\n"),
    "a trailing separator": export(row=ROW + ","),
    "two files joined": "".join(LINES[:20] + LINES[:1] + LINES[15:]),
    "header sorted into the rows": "".join(LINES[1:9] + LINES[:1] + LINES[9:]),
    "shuffled": export(bars=[BARS[i * 7 % 30] for i in range(30)]),
    "a row of zeros": CLEAN + "2024-02-01,0,0,0,0,0\n",
    "notes": export(HEADER + ",Note", ROW + ',"two, ""quoted""\nlines"'),
    "padded": export(HEADER.replace(",", " , "), ROW.replace(",", " ,\u00a0")),
    "pipes": CLEAN.replace(",", "|"),
    "lined up": export(HEADER.replace(",", "    "), ROW.replace(",", "   ")),
    "decimal commas without a header": semicolons(header=""),
    "each line in one cell": "".join(f'"{line.strip()}"\n' for line in LINES),
    "kept as text": export(row='="{d:%Y-%m-%d}",\'{o},{h},{l},="{c}",{v}'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "euros": semicolons(price=grouped(".", ",", "{} €")).encode("cp1252"),
    "roubles": semicolons(price=grouped("\u00a0", ",", "{} руб.")),
    **{
        f"{sign} in {encoding}": semicolons(price=grouped(",", ".", sign + "{}")).encode(encoding)
        for sign, encoding in [("£", "cp1252"), *((sign, "utf-8") for sign in "£€¥₹₩₽")]
    },
    "francs": semicolons(price=grouped("'", ".", "CHF {}")),
    "narrow spaces": semicolons(price=grouped("\u202f", ",")),
    "dollars": export(row=ROW.replace("{o},{h},{l},{c}", QUOTED), price=grouped(",", ".", "US${}")),
    "quoted decimal commas": export(
        row=ROW.replace("{o},{h},{l},{c}", QUOTED), price=grouped("", ",")
    ),
    "exponents": export(row=ROW.replace("{v}", "{v:.3E}"), price="{:.6e}".format),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped({"a/": "", "a/x.csv": CLEAN, "__MACOSX/a/._x.csv": "\0", "README.txt": "Hi"}),
    "tar": tarred({"x.csv": CLEAN, "._x.csv": "\0"}, packing=""),
    "tar and xz": tarred({"./data/x.csv": CLEAN}, packing="xz"),
    "gzip in a zip": zipped({"x.csv.gz": gzip.compress(CLEAN.encode("utf-16"))}),
    **{
        name: CLEAN.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    },
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_bars(read, shape):
    assert rows_of(read(SHAPES[shape])) == BARS


@pytest.mark.parametrize(
    ("header", "code_page"),
    [
        ("Datum,Eröffnung,Höchstkurs,Tiefstkurs,Schlusskurs,Stücke", "cp1252"),
        ("Date,Ouverture,+ Haut,Plus bas,Clôture,Volume", "cp1252"),
        ("Fecha,Apertura,Máximo,Mínimo,Último,Volumen", "cp1252"),
        ("Data,Abertura,Máxima,Mínima,Preço de fechamento,Volume", "cp1252"),
        ("Data,Apertura,Massimo,Minimo,Chiusura,Volume", "cp1252"),
        ("Data,Otwarcie,Najwyższy,Najniższy,Zamknięcie,Wolumen", "cp1250"),
        ("Tarih,Açılış,Yüksek,Düşük,Kapanış,Hacim", "cp1254"),
        ("Дата,Откр.,Макс.,Мин.,Цена,Объём", "cp1251"),
        ("Дата,Цена открытия,Максимум,Минимум,Цена закрытия,Объем", "cp1251"),
        ("日期,开盘价,最高价,最低价,收盘价,成交量", "gb18030"),
        ("日付,始値,高値,安値,終値,出来高", "cp932"),
        ("날짜,시가,고가,저가,종가,거래량", "cp949"),
    ],
)
def test_a_header_in_another_language_is_read_in_any_of_its_encodings(read, header, code_page):
    for encoding in ("utf-8", "utf-16"):
        assert rows_of(read(semicolons(header).encode(encoding))) == BARS
    assert rows_of(read_in(code_page, read, semicolons(header))) == BARS


@pytest.mark.parametrize(
    "date",
    [
        *("{d:%d/%m/%Y}", "{d:%m/%d/%Y}", "{d.month}/{d.day}/{d:%y}", "{d:%d-%m-%y}"),
        *("{d:%y/%m/%d}", "{d:%Y/%m/%d}", "{d:%Y%m%d}", "{d:%d%m%Y}", "{d:%Y%m%d}0000"),
        *("{d:%d-%b-%y}", "{d:%d%b%Y}", "{d:%A, %B %d, %Y}", "{d.day}th of {d:%B %Y}"),
        *(
            "{d.year}年{d.month}月{d.day}日",
            "{d.year}. {d.month}. {d.day}.",
            "{d:%a %b %d %Y %T} GMT-0500 (EST)",
        ),
        *("{d:%Y-%m-%d}T00:00:00.000Z", "{d:%Y%m%d}T000000", "{d:%m/%d/%Y} 12:00:00 AM"),
        *("{d:%m/%d/%Y} 16:00:00", "{d:%Y-%m-%d} 8:00 pm EST", "{d:%Y-%m-%d}T20:00:00-05:00"),
        *("{d:%Y_%m_%d}", "{d:%y}/{d.month}/{d.day}", "{d:%b %Y %d}", "{d:%b-%y-%d}"),
        *("{s}", "{s}.0", "{s}000000000", "{serial}", "{serial},0"),
    ],
)
def test_every_way_to_write_a_date_gives_the_same_bars(read, date):
    assert rows_of(read(semicolons(date=date))) == BARS


@pytest.mark.parametrize("months", [("Dez.", "Jän."), ("déc.", "janv."), ("декабря", "января")])
def test_months_may_be_named_in_other_languages(read, months):
    text = semicolons(date="{d:%d %b %Y}").replace("Dec", months[0]).replace("Jan", months[1])
    assert rows_of(read(text)) == BARS


def times_of(prices):
    return [prices.bars.when(row) for row in range(len(prices.bars))]


@pytest.mark.parametrize(
    ("header", "stamps", "times"),
    [
        ("Date,Time", ["20240115,93000", "20240115,100100"], ["09:30:00", "10:01:00"]),
        ("Date,Time", ["20240115,0930", "20240115,1001"], ["09:30:00", "10:01:00"]),
        ("Time,Date", ["12:30 AM,1/15/24", "12:30 PM,1/15/24"], ["00:30:00", "12:30:00"]),
        ("Date,Unix", ["2024-01-15,1705311000", "2024-01-15,1705312860"], ["09:30:00", "10:01:00"]),
        ("Date,Time", ["2024-01-15,1705311000", "2024-01-15,1705312860"], ["09:30:00", "10:01:00"]),
        ("Date", ["45306.395833333", "45306.417361111"], ["09:30:00", "10:01:00"]),
        ("Date", ["20240115093000", "20240115100100"], ["09:30:00", "10:01:00"]),
        ("Date", ["2024-01-14 24:00", "2024-01-15 1:00:00.5 a.m."], ["00:00:00", "01:00:00"]),
        # The clocks go back, so the same time of day comes twice.
        ("Date", ["2024-01-15 01:30-04:00", "2024-01-15 01:30-05:00"], ["05:30:00", "06:30:00"]),
        ("Date", ["2024-01-15T09:15+05:30", "2024-01-15T10:15+05:30"], ["03:45:00", "04:45:00"]),
    ],
)  # fmt: skip
def test_bars_within_a_day_keep_their_times(read, header, stamps, times):
    prices = read(f"{header},Close\n" + "".join(f"{stamp},5\n" for stamp in stamps))
    assert times_of(prices) == [f"2024-01-15T{time}" for time in times]


def test_daily_bars_stamped_in_utc_keep_their_time_as_the_local_date_is_unknown(read):
    prices = read("Date,Close\n2024-01-14T15:00:00Z,5\n2024-01-15T15:00:00Z,6\n")
    assert times_of(prices) == ["2024-01-14T15:00:00", "2024-01-15T15:00:00"]


def test_a_year_of_two_digits_is_never_far_in_the_future(read):
    assert times_of(read("Date,Close\n30-Jan-62,5\n31-Jan-62,6\n")) == ["1962-01-30", "1962-01-31"]
    assert times_of(read("Date,Close\n15-Jan-24,5\n15-Feb-24,6\n")) == ["2024-01-15", "2024-02-15"]


@pytest.mark.parametrize("mark", "/.-")
def test_day_or_month_first_is_asked_for_if_no_row_tells(read, mark):
    text = "Date,Close\n01/01/2024,4\n01/02/2024,5\n01/03/2024,6\n".replace("/", mark)
    cause = "Line 3.* 2024-02-01 or 2024-01-02.*day or the month.*--date-order dmy"
    with pytest.raises(FileError, match=cause):
        read(text)
    assert times_of(read(text, date_order="dmy"))[-1] == "2024-03-01"
    assert times_of(read(text, date_order="mdy"))[-1] == "2024-01-03"


def test_a_row_without_prices_can_tell_the_order_of_the_dates(read):
    text = "Date,Close\n01/02/2024,5\n01/03/2024,6\n01/13/2024,null\n"
    assert times_of(read(text)) == ["2024-01-02", "2024-01-03"]


def test_years_that_could_be_days_are_asked_about(read):
    text = "Date,Close\n24/01/15,5\n24/01/16,6\n"
    with pytest.raises(FileError, match="--date-order ymd or --date-order dmy"):
        read(text)
    assert times_of(read(text, date_order="ymd")) == ["2024-01-15", "2024-01-16"]


def test_the_decimal_mark_is_asked_for_if_no_number_tells(read):
    text = "Date;Close;Volume\n2024-01-15;1.234;500\n2024-01-16;1.250;600\n"
    with pytest.raises(FileError, match=r"Line 2.*1\.234 or 1234.*--decimal comma"):
        read(text)
    assert read(text, decimal="comma").bars.close[0] == 1234
    assert read(text, decimal="point").bars.close[0] == 1.234
    assert read(text.replace("600", "1.000.600")).bars.close[0] == 1234
    assert read(text.replace("1.250", "1.25")).bars.close[0] == 1.234
    assert read(text.replace(";", ",")).bars.close[0] == 1.234
    with pytest.raises(FileError, match="--decimal"):
        read('Date,Close\n2024-01-15,"71,200"\n2024-01-16,"71,900"\n')


@pytest.mark.parametrize(
    ("cell", "volume"),
    [
        ("1.5K", 1500),
        ("2B", 2e9),
        ("2. MLN", 2e6),
        ("12,34,567", 1234567),
        ("1.5万", 15000),
        ("-", 0),
        ("0.25", 0.25),
    ],
)
def test_volumes(read, cell, volume):
    assert read(f"Date;Close;Vol.\n2024-01-15;5.5;{cell}\n").bars.volume[0] == volume


TWICE = [(day, *(2 * value for value in values)) for day, *values in BARS]


@pytest.mark.parametrize(
    "content",
    [
        export("Symbol," + HEADER, "IBM," + ROW, bars=TWICE) + export("", "ACME," + ROW),
        export("", FINAM_ROW, bars=TWICE) + export("", FINAM_ROW.replace("SBER", "ACME.US")),
        yfinance(IBM=frame(2), ACME=frame()).swaplevel(axis=1).sort_index(axis=1).to_csv(),
        yfinance(IBM=frame(2), ACME=frame()).to_csv(),
        frame(2).add_prefix("IBM.").join(frame().add_prefix("ACME.")).to_csv(),
        zipped({"us/acmex.us.txt": export(bars=TWICE), "us/acme.us.txt": CLEAN}),
    ],
    ids=["column", "no header", "yfinance", "yfinance by ticker", "prefixes", "archive"],
)
def test_one_of_several_tickers_must_be_picked(read, content):
    for ticker in (None, "MSFT"):
        with pytest.raises(FileError, match=r"(?i)(?=.*acme)(?=.*--ticker)"):
            read(content, ticker=ticker)
    assert rows_of(read(content, ticker="Acme")) == BARS


@pytest.mark.parametrize(
    ("content", "flag", "options", "last"),
    [
        ("Date,AAPL,C,V\n2024-01-15,180,50,260\n", "--ticker", {"ticker": "aapl"}, (180, 0)),
        ("Date,AAPL,C,V\n2024-01-15,180,50,260\n", "--ticker", {"ticker": "C"}, (50, 0)),
        (
            "Date;Close;Volume\n2024-01-15;609;331.005\n",
            "--decimal",
            {"decimal": "comma"},
            (609, 331005),
        ),
        ("Date,Close\n40130,5\n40131,6\n40201,7\n", "--date-order", {"date_order": "ymd"}, (7, 0)),
        ("Date,Close\n13/12/31,5\n14/12/31,6\n", "--date-order", {"date_order": "ymd"}, (6, 0)),
        (
            "Date,Stock Symbol,Close\n2024-01-15,A,5\n2024-01-15,B,6\n",
            "--ticker",
            {"ticker": "A"},
            (5, 0),
        ),
    ],
)
def test_a_plausible_wrong_reading_is_not_taken(read, content, flag, options, last):
    with pytest.raises(FileError, match=flag):
        read(content)
    assert rows_of(read(content, **options))[-1][-2:] == last


def test_a_ticker_that_nothing_names_is_refused(read):
    with pytest.raises(FileError, match="--ticker AAPL cannot pick one"):
        read(CLEAN, ticker="AAPL")
    assert rows_of(read(CLEAN, ticker="PRICES")) == BARS  # The file's name.


def test_the_adjusted_close_takes_out_a_split(read):
    prices = read(
        "Date,Open,High,Low,Close,Adj Close\n2024-01-15,98,104,96,100,50\n2024-01-16,50,52,49,51,51"
    )
    assert prices.bars.close.tolist() == [100, 51]
    first = prices.adjusted[:1]
    assert [*first.open, *first.high, *first.low, *first.close] == [49, 52, 48, 50]
    assert not any("split" in note for note in prices.notes)
    assert "split" in read("Date,Close\n2024-01-15,100\n2024-01-16,51").notes[-1]


def test_what_was_skipped_or_filled_in_is_said(read):
    prices = read(
        "Title\nDate,Open,Close\n2024-01-15,,5\n2024-01-16,null,null\n2024-01-17,7,6\n2024-01-17,7,6"
    )
    assert [row[1:] for row in rows_of(prices)] == [(5, 5, 5, 5, 0), (7, 7, 6, 6, 0)]
    said = " ".join(prices.notes)
    for words in ("text (line 1)", "open in 1 row (line 3)", "no close (line 4)", "(line 6)"):
        assert words in said
    assert read(CLEAN).notes == []


def test_two_bars_for_one_time_need_a_choice(read):
    text = "Date,Close\n2024-01-16,7\n2024-01-15,5\n2024-01-16,8\n"
    with pytest.raises(FileError, match=r"Lines 2 and 4 .*2024-01-16.*--keep"):
        read(text)
    assert read(text, keep="first").bars.close.tolist() == [5, 7]
    assert read(text, keep="last").bars.close.tolist() == [5, 8]


@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        ("Päivä,Avaus,Ylin,Alin,Päätös,Vaihto", ROW, "date,open,high,low,close,volume"),
        ("", "{s},{l},{h},{o},{c},{v}", "time,low,high,open,close,volume"),
        ("", "{s},{c},{h},{l},{o},{v}", "date,close,high,low,open,volume"),
        ("", ROW.replace("{c}", "{c},{o}"), "date,open,high,low,close,-,volume"),
        (HEADER + ",Close", ROW + ",{o}", "date,open,high,low,close,volume"),
    ],
)
def test_columns_that_cannot_be_told_are_asked_for(read, header, row, columns):
    with pytest.raises(FileError, match="--columns"):
        read(export(header, row))
    assert rows_of(read(export(header, row), columns=columns)) == BARS


@pytest.mark.parametrize("rows", [2, 18])
@pytest.mark.parametrize(
    ("header", "row", "code_page", "name"),
    [
        ("Date;Clôture", "{d:%F};{c}", "cp1252", "prices"),
        ("Дата;Цена", "{d:%F};{c}", "cp1251", "prices"),
        ("Date;Close", "{d:%F};{c} zł", "cp1250", "prices"),
        ("Date;Close", "{d:%F};{c}円", "cp932", "prices"),
        ("Date;Close", "{d.day} août {d.year};{c}", "cp1252", "prices"),
        ("Date;Close", "{d.day} июня {d.year};{c}", "cp1251", "prices"),
        ("Date;Close;Ticker", "{d:%F};{c};Nestlé", "cp1252", "Nestlé"),
        ("Date;Close;Währung", "{d:%F};{c};EUR", "cp1252", "prices"),
        ("Дата;Цена", "{d:%F};{c}", "cp866", "prices"),
        ("Data;Kurs;Najwyższy", "{d:%F};{c};{h}", "cp1250", "prices"),
        ("Tarih;Son;Açılış", "{d:%F};{c};{o}", "cp1254", "prices"),
    ],
)
def test_a_few_letters_of_a_code_page_never_give_other_bars(
    read, header, row, code_page, name, rows
):
    bars = BARS[-rows:]
    prices = read_in(code_page, read, export(header, row, bars=bars))
    assert prices.bars.close.tolist() == [bar[4] for bar in bars]
    assert prices.name == name


def test_a_ticker_in_another_code_page_changes_no_bar_and_is_pointed_out(read):
    data = export(FINAM, FINAM_ROW.replace("SBER", "Газпром")).encode("cp1251")
    assert rows_of(read(data)) == BARS
    assert "--encoding" in read(data).notes[0]
    assert read(data, encoding="cp1251").name == "Газпром"


def test_a_code_page_is_noticed_however_late_its_first_letter_comes(read):
    data = (CLEAN + "\n" * 300_000 + "Quelle: Börse\n").encode("cp1252")
    assert rows_of(read(data)) == BARS


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (HEADER, ROW.replace("d}", "d %T}")),
        ("Date,Open,High,Low,Adj Close,Volume", ROW),
        ("Trade Date,Open,High,Low,Close,Volume", ROW),
    ],
)
def test_lined_up_columns_with_spaces_inside_their_cells_need_the_flag(read, header, row):
    text = export(header, row).replace(",", "   ")
    with pytest.raises(FileError, match="--separator"):
        read(text)
    assert rows_of(read(text, separator="spaces")) == BARS


@pytest.mark.parametrize("close", ["5.25", "45000"])
def test_the_close_may_come_before_the_date(read, close):
    text = f"Close,Date\n{close},2024-01-15\n{close},2024-01-16\n"
    for prices in (read(text), read(text, columns="close,date")):
        assert times_of(prices) == ["2024-01-15", "2024-01-16"]
        assert prices.bars.close.tolist() == [float(close)] * 2


def test_an_hour_may_stand_without_its_minutes(read):
    text = "Date,Close\n2021-03-15 12-AM,5\n2021-03-15 12-PM,5\n2021-03-15 01-PM,5\n"
    assert times_of(read(text)) == [f"2021-03-15T{hour}:00:00" for hour in ("00", "12", "13")]


def test_a_column_that_could_be_the_volume_is_offered_with_its_flag(read):
    text = export("Date,Open,High,Low,Close,VolumeFrom,VolumeTo", ROW + ",7")
    (note,) = read(text).notes
    offer = re.fullmatch("It has no volume.* 'VolumeFrom', give --columns \"(.*)\".", note)
    assert rows_of(read(text, columns=offer[1])) == BARS


def test_one_file_of_the_books_archive_is_picked_by_the_start_of_its_name(read):
    header, row = FINAM[15:].replace(";", ","), FINAM_ROW[7:].replace(";", ",")
    archive = tarred(
        {
            "YNDX_150101_151231.csv": export(header, row, bars=TWICE),
            "YNDX_160101_161231.csv": export(header, row),
        }
    )
    for ticker in (None, "YNDX"):
        with pytest.raises(FileError, match=r"YNDX_150101_151231.*YNDX_160101_161231.*--ticker"):
            read(archive, ticker=ticker)
    assert rows_of(read(archive, ticker="yndx_16")) == BARS


FAULTS = {
    "no rows": "",
    "No row with a date and a price follows": HEADER,
    "no header with a close": "Dear customer,\nthank you.\n",
    "not a text file": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "Save it as CSV": zipped({"[Content_Types].xml": "", "xl/workbook.xml": ""}),
    "workbook must be saved as CSV": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504),
    "truncated or damaged.*CRC": tarred({"a.csv": CLEAN})[:-8] + bytes(8),
    "no table": zipped({}),
    "truncated or damaged.*Compressed": gzip.compress(CLEAN.encode())[:-30],
    "not .* a whole archive.*zip": zipped({"a.csv": CLEAN})[:-30],
    "truncated or damaged.*unexpected end": tarred({"a.csv": CLEAN}, packing="")[:1000],
    "Line 31 has 5 cells.*cut short": CLEAN[:-11],
    "Line 2 has 10 cells.*quotes": export(price=grouped("", ",")),
    "Line 4 has 8 cells": export(price=grouped(",", ".")),
    "Line 2 has 3 cells": export(FINAM, FINAM_ROW).replace(";000000;9", "\n9", 1),
    "Line 5 has 4 cells": edited(5, "2023-12-23,990,995,985"),
    "Line 5: the close '99O.5' is not a number": edited(5, "2023-12-23,990,995,985,99O.5,1"),
    "Line 5: the close '990,5' .*decimal mark": edited(5, '2023-12-23,990,995,985,"990,5",1'),
    "Line 5: the close '#REF!'": edited(5, "2023-12-23,990,995,985,#REF!,1"),
    "Line 5: the close '990.5¹'": edited(5, "2023-12-23,990,995,985,990.5¹,1"),
    "Line 5: the close 'inf'": edited(5, "2023-12-23,990,995,985,inf,1"),
    "Line 5: the close '1e999'": edited(5, "2023-12-23,990,995,985,1e999,1"),
    "Line 5: the low '-985' is below 0": edited(5, "2023-12-23,990,995,-985,990,1"),
    "Line 5: the low '.985.' is below 0": edited(5, "2023-12-23,990,995,(985),990,1"),
    "Line 5: the volume 'lots'": edited(5, "2023-12-23,990,995,985,990,lots"),
    "Line 5 cannot be a bar": edited(5, "2023-12-23,990,995,985,99.0,1"),
    "Line 5: the date '2023-02-30'": edited(5, "2023-02-30,990,995,985,990,1"),
    "Line 5: the date '1703289600'": edited(5, "1703289600,990,995,985,990,1"),
    "Line 5: .* no such time": edited(5, "2023-12-23 13:00 PM,990,995,985,990,1"),
    "Line 5 has prices, but ''": edited(5, ",990,995,985,990,1"),
    "Line 5 has prices, but '########'": edited(5, "########,990,995,985,990,1"),
    "Line 31 has prices, but '2024-01-1B'": edited(31, "2024-01-1B,990,995,985,990,1"),
    "Line 5 has prices, but '2023-12-23;": edited(5, "2023-12-23;990;995;985;990;1"),
    "Line 5 opens a quote": edited(5, '2023-12-23,990,995,985,990,"1'),
    "Line 32 starts another table": CLEAN + "Date,Close,High,Low,Open,Volume\n2024-03-01,2,3,1,2,9",
    "do not enclose": export("Date,Open,Low,High,Close,Volume"),
    "Line 3: .*'01/14/2024' is not a date in dmy": "Date,Close\n13/01/2024,5\n01/14/2024,5\n",
    "spreadsheet has rounded it": export("", BINANCE.replace("{s}000", "{s:.5E}")),
    "Line 3.* no UTC offset": "Date,Close\n2024-01-15 09:00+01:00,5\n2024-01-15 10:00,5\n",
    "Line 3: the close '€5' is not in": "Date,Close\n2024-01-15,$5\n2024-01-16,€5\n",
    "Line 3 has a close, but no adjusted": "Date,Close,Adj Close\n20240115,5,4\n20240116,5,\n",
    "Line 2.*means 2024-01-11.*swapped": "Date,Close\n2024-11-01,5\n2024-12-01,5\n2024-01-13,5\n",
    "Line 5 lacks a cell": edited(5, "2023-12-23,995,985,990,1000"),
    "no known name for a close": export("Date,Open,High,Low,Prev Close,Volume"),
    "several tickers: .*'SBER'.*--encoding": export(FINAM, FINAM_ROW)
    .replace("SBER", "ЛУКОЙЛ", 1)
    .encode("cp1251"),
    "another unit": "Date,Close\n20240115,500\n20240116,5.01\n20240117,502\n",
    "None of its columns has dates": "Open,High,Low,Close\n20010,20030,20005,20020\n",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_file_is_refused_with_the_cause(read, cause):
    with pytest.raises(FileError, match=cause) as error:
        read(FAULTS[cause])
    assert "\n" not in str(error.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileError, match=r"nothing\.csv: No such file"):
        read_prices(tmp_path / "nothing.csv")


def test_a_file_with_one_byte_damaged_never_crashes_or_loses_a_bar_in_silence(read):
    rng = np.random.default_rng(0)
    for _ in range(120):
        data = bytearray(export(bars=BARS[:6]).encode())
        place = rng.integers(len(data))
        data[place : place + rng.integers(2)] = rng.choice(list(b',;"\n .-x\xff'), 1).tolist()
        try:
            prices = read(bytes(data))
        except FileError:
            continue
        assert len(prices.bars) == 6, data
        assert len(set(rows_of(prices)) - set(BARS)) <= 1 or prices.notes
