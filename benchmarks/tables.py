"""Rows as a Markdown table."""


def show(rows):
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    print("".join(f"| {' | '.join(map(str, line))} |\n" for line in lines), flush=True)
