"""The report's account of whether the blind held, from the guesses at the end of each visit."""

from collections import Counter
from collections.abc import Iterator, Sequence

from scipy.special import bdtrc

from models.effects.analysis import EffectAnalysis
from models.effects.inference import ALPHA
from models.effects.measurements import GUESS_QUESTIONNAIRE
from models.effects.text_format import format_p_value
from models.report.elements import Block, Cell, Gap, ReportedSite, ReportTable
from telemetry.study.answers import read_answers
from telemetry.study.visits import find_visit_record, read_visit_records

type GuessCounts = Counter[tuple[str, str, str]]  # by respondent, treatment given and guess


def build_blinding_blocks(sites: Sequence[ReportedSite], analysis: EffectAnalysis) -> Iterator[Block]:
    counts = _count_guesses(sites, analysis)
    if not counts:
        if analysis.contrasts and analysis.design.kind != "before and after":
            yield Gap("whether the blind held. The study recorded no guesses at the treatment.")
        return
    respondents = list(dict.fromkeys(respondent for respondent, _, _ in counts))
    treatments = list(dict.fromkeys(given for _, given, _ in counts))
    options = [
        analysis.measurements.get_spelling(guess) for _, protocol in sites for guess in protocol.guesses[:-1]
    ]
    options = list(
        dict.fromkeys([*options, *(protocol.guesses[-1] for _, protocol in sites if protocol.guesses)])
    )
    treatments.sort(key=lambda name: options.index(name) if name in options else len(options))
    yield " ".join(_describe_guesses(respondent, counts, options[:-1]) for respondent in respondents)
    rows: list[list[Cell]] = [
        [respondent, given, *(counts[respondent, given, guess] for guess in options)]
        for respondent in respondents
        for given in treatments
    ]
    header = ["who", "given", *(f"guessed: {guess}" for guess in options)]
    yield ReportTable("guesses", "Guesses at the treatment, at the end of each visit.", header, rows)


def _count_guesses(sites: Sequence[ReportedSite], analysis: EffectAnalysis) -> GuessCounts:
    latest_guesses, spell = {}, analysis.measurements.get_spelling
    for site, protocol in sites:
        for subject in site.study.list_subjects():
            visits = read_visit_records(site.study, subject)
            for answer in read_answers(site.study, subject):
                if answer.questionnaire == GUESS_QUESTIONNAIRE and 0 < answer.value <= len(protocol.guesses):
                    visit, guess = (
                        find_visit_record(visits, answer.time_s),
                        protocol.guesses[int(answer.value) - 1],
                    )
                    key = site.qualify_subject(subject), visit.visit, answer.item
                    latest_guesses[key] = answer.item, spell(visit.treatment or "none"), spell(guess)
    return Counter(latest_guesses.values())


def _describe_guesses(respondent: str, counts: GuessCounts, treatments: list[str]) -> str:
    """Chance is the rate of agreement if the guesses were independent of the treatments given."""
    own_counts = {
        key[1:]: count for key, count in counts.items() if key[0] == respondent and key[2] in treatments
    }
    if not (total := sum(own_counts.values())):
        return f"The {respondent}s were always unsure."
    given_counts, guess_counts = Counter[str](), Counter[str]()
    for (given, guess), count in own_counts.items():
        given_counts[given] += count
        guess_counts[guess] += count
    chance = sum(given_counts[name] * guess_counts[name] for name in treatments) / total**2
    correct = sum(own_counts.get((name, name), 0) for name in treatments)
    p = float(bdtrc(correct - 1, total, chance)) if correct else 1.0
    verdict = "The blind did not hold" if p < ALPHA else "There is no evidence that the blind failed"
    return (
        f"{verdict} for the {respondent}s: {correct} of {total} guesses were right, where chance would give "
        f"{chance:.0%} (one-sided binomial test, {format_p_value(p)})."
    )
