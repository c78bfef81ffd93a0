"""The parts from which back ends are made."""
