"""The levels that factor terms leave out, as notes that agree with each other."""


class Reference(str):
    """One term's note. Other terms on its attribute may leave out other levels."""

    attribute: str
    term: str
    levels: list[str]


def reference_note(attribute: str, term: str, left_out: list[str]) -> Reference:
    note = Reference(_sentence(attribute, left_out))
    note.attribute, note.term, note.levels = attribute, term, left_out
    return note


def reconciled(notes: list[str]) -> list[str]:
    """Each note once. Terms of one kind share a reference: the levels that none of them has."""
    left_out: dict[str, dict[str, list[str]]] = {}
    for note in notes:
        if isinstance(note, Reference):
            by_term = left_out.setdefault(note.attribute, {})
            so_far = by_term.get(note.term, note.levels)
            by_term[note.term] = [level for level in so_far if level in note.levels]
    sentences = []
    for note in notes:
        if not isinstance(note, Reference):
            sentences.append(note)
        elif levels := left_out[note.attribute][note.term]:
            is_shared = all(other == levels for other in left_out[note.attribute].values())
            where = note.attribute if is_shared else f"{note.attribute} in {note.term}"
            sentences.append(_sentence(where, levels))
    return list(dict.fromkeys(sentences))


def _sentence(where: str, levels: list[str]) -> str:
    return f"Reference {'level' if len(levels) == 1 else 'levels'} of {where}: {', '.join(levels)}."
