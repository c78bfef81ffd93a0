"""What programs ask of the compiler's internals."""

from collections import Counter, defaultdict

# By topic. Only PatternMatcherPass counts here, in ["inductor"]["pattern_matcher_count"].
counters: defaultdict[str, Counter[str]] = defaultdict(Counter)


def is_compile_supported(device_type: str) -> bool:
    return device_type == "cpu"
