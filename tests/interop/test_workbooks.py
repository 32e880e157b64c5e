"""Sheets as people keep them read as their tables do."""

import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
from numpy.testing import assert_array_equal


def save(rows, corner=(1, 1), **others):
    book = openpyxl.Workbook()
    for down, row in enumerate(rows):
        for right, value in enumerate(row):
            book.active.cell(corner[0] + down, corner[1] + right, value)
    for name, own in others.items():
        sheet = book.create_sheet(name)
        for row in own:
            sheet.append(row)
    book.save("in.xlsx")


def test_a_frame_with_its_index_gaps_and_awkward_texts(marlin):
    texts = ['say "a", then', "two\nlines", "#1", "NA"]
    frame = pd.DataFrame({"x": [1.234, np.nan, -1e-300, 1e22], "kind": texts, "is": [True, False, True, True]})
    frame.to_excel("in.xlsx")
    wanted = np.transpose([frame.x, [2, 3, 0, 1], frame["is"]])
    assert_array_equal(marlin.matrix('read("in.xlsx", categories = "kind")'), wanted)
    assert marlin.output('for one in levels("in.xlsx", "kind") { print(one) }') == "\n".join(sorted(texts)) + "\n"


def test_a_table_away_from_the_corner_and_below_a_title(marlin):
    save(
        [["Sales by day"], [], ["day", "units", "price"], [datetime.date(2024, 1, 1), 3, 1.5], [45293, "#N/A", 2]],
        (3, 2),
    )
    assert_array_equal(marlin.matrix('read("in.xlsx")'), [[45292, 3, 1.5], [45293, np.nan, 2]])
    assert_array_equal(marlin.matrix('read("in.xlsx", skip = 6, header = false)'), [[45293, np.nan, 2]])


def test_what_is_in_doubt_or_wrong_is_named(marlin):
    save([["a", "b"], [1, 2], [3, "#DIV/0!"]], Other=[[1, 2]], Blank=[])
    assert "several sheets: `Sheet`, `Other`" in marlin.refusal('read("in.xlsx")')
    assert "no sheet `other`" in marlin.refusal('read("in.xlsx", name = "other")')
    assert "line 3: `#DIV/0!` in column `b` is not a number" in marlin.refusal('read("in.xlsx", name = "Sheet")')
    assert marlin.matrix('read("in.xlsx", name = "Blank")').size == 0
    assert "can only be read" in marlin.run('write("out.xlsx", [1])').stderr
    Path("cut.xlsx").write_bytes(Path("in.xlsx").read_bytes()[:2000])
    assert "not a sound `.xlsx` workbook" in marlin.refusal('read("cut.xlsx")')


def test_a_stray_cell_in_the_far_corner_is_refused_at_once(marlin):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = 1, 2
    book.save("in.xlsx")
    assert "as far as row 1048576 and column 16384" in marlin.refusal('read("in.xlsx")')


def test_numbers_typed_as_text_change_no_real_number(marlin):
    save([["x", "y"], [1.234, "1.234,5"], [2.345, "2,5"]])
    assert "decimal" in marlin.refusal('read("in.xlsx")')
    assert_array_equal(marlin.matrix('read("in.xlsx", decimal = ",")'), [[1.234, 1234.5], [2.345, 2.5]])


def test_a_number_as_a_name_or_a_level_keeps_its_digits(marlin):
    save([["x", 1.234], [1.125, 7], [2.5, 8]])
    assert marlin.output('print(levels("in.xlsx", "x", header = true))') == "[1.125, 2.5]\n"
    assert_array_equal(marlin.matrix('read("in.xlsx", header = true, columns = "1.234")'), [[7], [8]])


def test_dates_that_are_stored_as_text_count_alike(marlin):
    book = openpyxl.Workbook(iso_dates=True)
    book.active.append([datetime.date(2024, 1, 1), datetime.datetime(2024, 1, 1, 12), datetime.time(6)])
    book.save("in.xlsx")
    assert_array_equal(marlin.matrix('read("in.xlsx")'), [[45292, 45292.5, 0.25]])


def test_a_formula_that_was_never_worked_out_is_refused(marlin):
    save([["x", "y"], [1, "=A2*2"]])
    assert "`=A2*2` in row 2 has no saved value" in marlin.refusal('read("in.xlsx")')


def test_days_count_alike_from_either_epoch(marlin):
    book = openpyxl.Workbook()
    book.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904
    book.active.append([datetime.date(2024, 1, 1), datetime.time(6)])
    book.save("in.xlsx")
    assert_array_equal(marlin.matrix('read("in.xlsx")'), [[45292, 0.25]])
