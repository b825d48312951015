"""The layout of a MiniWoB page: an instruction, and below it a square of cells to click on."""

__all__ = ["CELL", "CELLS", "SIDE", "SQUARE", "TOP", "cell_at", "centre"]

TOP = 50
"""The instruction's height, in pixels."""
SQUARE = 160
CELL = 10
SIDE = SQUARE // CELL
CELLS = SIDE * SIDE


def centre(cell: int) -> tuple[int, int]:
    """(x, y) on the page. Cells are numbered row by row."""
    row, column = divmod(cell, SIDE)
    return column * CELL + CELL // 2, TOP + row * CELL + CELL // 2


def cell_at(x: float, y: float) -> int | None:
    """The cell under a point of the page, if there is one."""
    row, column = int((y - TOP) // CELL), int(x // CELL)
    return row * SIDE + column if 0 <= row < SIDE and 0 <= column < SIDE else None
