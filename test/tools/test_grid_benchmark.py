from benchmarks import grid


def test_each_drive_gets_a_row_with_a_filled_grid(capsys):
    assert grid.main(["--columns", "128", "--frames", "2", "--peer-frames", "0"]) == 0
    rows = [line.split("|") for line in capsys.readouterr().out.splitlines() if "beams" in line]
    assert len(rows) == 2 and all(int(row[2].replace(",", "")) > 500 for row in rows)
