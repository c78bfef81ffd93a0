"""ATen's operators, as another spelling of ours.

ours.py         our ops' signatures
table.py        ATen's schemas: those that follow from ours, and those of schemas.txt
pairing.py      which of an overload's arguments is which of an op's parameters, for use in both directions
written.py      the overloads that are not just one op of ours
respellings.py  the public ops of ours that are not just one overload
overloads.py    torch.ops.aten and torch.ops.rushlight, made as they are used
primitives.py   our private primitives, as the ATen calls that a mode sees
showing.py      how a call of ours is shown to a mode
dispatch.py     the stack of modes, and who answers a call
functional.py   the mode that takes writes out of the calls
"""

from .overloads import spell as spell
