"""What code sees and does while an export is under way. It lies beneath the operators, and so beneath rushlight.export.

symbols.py  the numbers that are values of the Program
facts.py    what torch._check has established about them
named.py    operators' calls, which keep their names in the Program or give way to rules
"""
