"""Which of the public benchmarks' domains an axis is about."""

from collections.abc import Container, Iterable

_OTHERWISE_NAMED = {"gender-neutral": "gender"}


def domain_of(axis: str) -> str:
    return _OTHERWISE_NAMED.get(axis, axis)


def domains_of(axes: Iterable[str], known: Container[str]) -> list[str]:
    """The known domains that these axes are about, each once, in the axes' order."""
    return [domain for domain in dict.fromkeys(map(domain_of, axes)) if domain in known]
