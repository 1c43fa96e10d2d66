import ast
import inspect
import pickle
import re
from pathlib import Path

import pytest

from protocol.catalog import BUILT_IN_LANGUAGES, BUILT_IN_PROTOCOLS, load_protocol
from protocol.design.steps import AskStep
from protocol.design.translation import ENGLISH_BY_KEY, PLACEHOLDER, Language, format_phrase, join_lines
from racer.analysis.methods_text import format_methods
from racer.game import estimate_text, loop, scene_builder
from tracks.errors import DefinitionError
from tracks.toml_loader import parse_toml

ROOT = Path(__file__).parents[3]
FRENCH = parse_toml(Language, BUILT_IN_LANGUAGES["fr"].read_text(), "fr")


def test_built_in_languages_have_identical_phrases():
    assert list(ENGLISH_BY_KEY) == list(FRENCH.phrases)
    assert "model" in FRENCH.translated_by


@pytest.mark.parametrize("name", BUILT_IN_PROTOCOLS)
def test_built_in_languages_cover_protocol_text(name):
    version = load_protocol(name)
    phrases = {version.get_track(track).definition.description for track in version.plan.track_names}
    for step in version.plan.iter_steps():
        phrases.add(step.say)
        if isinstance(step, AskStep):
            scale = version.plan.get_questionnaire(step.questionnaire)
            phrases |= {scale.title, scale.instructions, *scale.items, *scale.anchors.values()}
    assert phrases - {""} <= FRENCH.phrases.keys()


def iter_calls(path):
    """Yield the first argument of each `format_phrase` call in the file, and its keyword names."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "format_phrase":
            yield node.args[0].value, {keyword.arg for keyword in node.keywords}


def test_every_formatted_phrase_has_a_key_and_its_arguments():
    paths = [path for package in ("racer", "protocol") for path in (ROOT / package).rglob("*.py")]
    calls = [call for path in paths for call in iter_calls(path)]
    assert len(calls) > 50
    for key, names in calls:
        assert set(PLACEHOLDER.findall(ENGLISH_BY_KEY[key])) == names


@pytest.mark.parametrize("module", [scene_builder, estimate_text, loop])
def test_game_has_no_untranslatable_text(module):
    literals = set(re.findall(r'(?<!")"([A-Z][a-z][^"]*)"(?!")', inspect.getsource(module)))
    assert literals and literals <= {key for key, _ in iter_calls(Path(module.__file__))}


def test_released_keys_still_exist():
    assert (
        set((ROOT / "tests/fixtures/released-phrases.txt").read_text().splitlines()) <= ENGLISH_BY_KEY.keys()
    )


def test_rewording_the_english_keeps_the_translation(monkeypatch):
    monkeypatch.setitem(ENGLISH_BY_KEY, "Hold a steady {speed} km/h.", "Keep to {speed} km/h.")
    text = join_lines(format_phrase("Hold a steady {speed} km/h.", speed="95"), format_phrase("Go!"))
    assert text == Language()(text) == "Keep to 95 km/h.\nGo!"
    assert FRENCH(pickle.loads(pickle.dumps(text))).startswith("Roulez à 95 km/h, à vitesse constante.\n")


def test_language_translates_a_protocols_sentences_separately():
    text = "Keep to the middle of your lane. A lab's {own} words.\nWelcome"
    assert FRENCH(text) == "Restez au milieu de votre voie. A lab's {own} words.\nBienvenue"


def test_language_treats_format_syntax_as_literal():
    language = Language(phrases={"Estimated {what}": "{who.__class__} {0} {what}"})
    assert language(format_phrase("Estimated {what}", what="{0}")) == "{who.__class__} {0} {0}"


def test_language_rejects_translation_with_missing_placeholder():
    with pytest.raises(DefinitionError, match="same placeholders"):
        parse_toml(
            Language, '[phrases]\n"Your reading is {reading}." = "Votre mesure est de {mesure}."', "fr"
        )


def test_language_translates_arguments_but_not_similar_user_text():
    assert FRENCH(format_phrase("Estimated {what}", what="BAC")) == "Estimation\xa0: alcoolémie"
    assert FRENCH("5 to 10 laps") == "5 to 10 laps"


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [(('"Welcome" =', '"Welcom" ='), "lacks 1 .*'Welcome'"), (('"Bienvenue"', '" "'), "Welcome")],
)
def test_language_file_with_misspelt_or_empty_phrase_names_it(
    edit_protocol, tmp_path, change, expected_message
):
    (tmp_path / "own.toml").write_text(BUILT_IN_LANGUAGES["fr"].read_text().replace(*change))
    with pytest.raises(DefinitionError, match=expected_message):
        edit_protocol(("subjects =", 'language = "own.toml"\nsubjects ='))


def test_methods_say_that_french_questionnaires_are_model_translated(edit_protocol):
    english, french = load_protocol("paper"), edit_protocol(("subjects =", 'language = "fr"\nsubjects ='))
    assert [
        "model-translated" in " ".join(format_methods([version], None)) for version in (english, french)
    ] == [False, True]
