"""The judge: all that decides a check's verdict, apart from the code under test. These parts know no language."""
