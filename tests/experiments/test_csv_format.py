"""Formatting of CSV."""

from absrl.experiments.csv_format import format_csv


def test_format_csv_escapes_formulas_in_text_but_not_in_numbers():
    row = {"a": "=1+1", "b": " @x", "c": "-1", "d": -1.5, "e": "x\x1b\ny", "f": True, "g": None}

    assert format_csv([row]) == "a,b,c,d,e,f,g\n'=1+1,' @x,'-1,-1.5,x\\x1b\\ny,1,\n"
