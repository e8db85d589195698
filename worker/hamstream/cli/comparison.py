"""Shows the result of `replay --compare`."""

from collections.abc import Sequence
from typing import Any

from hamstream.admin.replay.compare import GRADES, Comparison
from hamstream.cli.output import counted, say, say_json, say_table
from hamstream.store.model_copy import ModelCopy

_SEEN = {"not_learned": False, "already_learned": True}


def show_comparison(copies: Sequence[ModelCopy], comparison: Comparison, as_json: bool) -> None:
    facts = _facts(copies, comparison)
    if as_json:
        say_json(facts)
        return
    first, second = (f"{model['name']} (version {model['version']})" for model in facts["models"])
    changed = f"{facts['changed']:,} of {counted(facts['mails'], 'verdict')}"
    say(f"{changed} change from {first} to {second}")
    for change in facts["changes"]:
        say("", f"{change['from']} -> {change['to']}: {change['count']:,}, such as")
        for it in change["examples"]:
            say(f"  {it['scores'][0]:+7.2f} -> {it['scores'][1]:+7.2f}  {it['id']}")
    rows = [
        [model["name"], seen.replace("_", " "), *model[seen].values()]
        for model in facts["models"]
        for seen in _SEEN
        if model[seen]["mails"]
    ]
    if not rows:
        say("", "None of this mail has a label, so errors cannot be counted.")
        return
    say("", "On the mail that has labels:")
    say_table(["model", "label was", "mails", *(it.replace("_", " ") for it in GRADES)], rows)
    say("", "Labels that a model has already learned flatter it.")


def _facts(copies: Sequence[ModelCopy], comparison: Comparison) -> dict[str, Any]:
    changes = [
        {
            "from": pair[0],
            "to": pair[1],
            "count": count,
            "examples": [
                {"id": first.id, "source": first.source, "scores": [first.score, second.score]}
                for first, second in comparison.examples[pair]
            ],
        }
        for pair, count in comparison.pairs.most_common()
        if pair[0] != pair[1]
    ]
    models = []
    for number, copy in enumerate(copies):
        model: dict[str, Any] = {"name": copy.definition.name, "version": copy.head.version}
        for seen, learned in _SEEN.items():
            grades = {grade: comparison.grades[number, learned, grade] for grade in GRADES}
            model[seen] = {"mails": sum(grades.values()), **grades}
        models.append(model)
    changed = sum(count for (first, second), count in comparison.pairs.items() if first != second)
    return {
        "mails": comparison.pairs.total(),
        "changed": changed,
        "changes": changes,
        "models": models,
    }
