"""Captions of the published methods. Each number is recomputed from the record."""

import re
import textwrap

import numpy as np
import pytest

from absrl.record.events import PartitionEvent, QValuesEvent
from absrl.record.reader import RunReader
from absrl.topology.events import EmbeddingEvent, SolvedAmdpEvent, VisitsEvent
from absrl_tui.method_views.topology.published_captions import compute_epsilon
from absrl_tui.playback.run_snapshot import Playhead, RunSnapshot
from absrl_tui.playback.schedule import MILESTONE_SECONDS
from absrl_tui.rendering.theme import make_theme
from absrl_tui.terminal.ascii_fallback import to_ascii
from absrl_tui.view_state.state import ViewState
from tests.tui.playback_helpers import get_screen_text, open_playback_screen, press_keys
from tests.tui.scripted_run import MAZE_TEXT

# None of these equals the preset's value, so a caption that quotes a constant fails.
LEARNER_SETTINGS = {"regions": 4, "omega": 250, "amdp_gamma": 0.95, "trace_decay": 0.8}
TOPOLOGY_SETTINGS = LEARNER_SETTINGS | {
    "explore_episodes": 240,
    "explore_length": 40,
    "beta": 7,
    "theta": 0.5,
    "dimensions": 16,
    "window": 9,
}
VARIANT_ONLY_TERMS = re.compile(r"guess|sweeping|mend|TOPOLOGY\+ works")


@pytest.fixture
def topology_reader(make_real_run):
    return RunReader(make_real_run("topology-paper", **TOPOLOGY_SETTINGS))


@pytest.fixture
def uniform_reader(make_real_run):
    return RunReader(make_real_run("uniform-paper", **LEARNER_SETTINGS))


def collect_captions(reader):
    """Play the run, and map each caption to the snapshot at which it first appeared."""
    view_state, captions = ViewState.from_readers([reader], make_theme()), {}
    while not view_state.player.has_ended:
        view_state.update_snapshots(0.1)
        caption = view_state.get_presenter(view_state.focused_snapshot).format_caption(
            view_state.focused_snapshot
        )
        captions.setdefault(caption.replace("\xa0", " "), view_state.focused_snapshot)
    return captions


def join_captions(reader, stage):
    captions = collect_captions(reader)
    return " ".join(caption for caption, snapshot in captions.items() if snapshot.stage == stage)


def test_exploration_captions_match_record(topology_reader):
    text = join_captions(topology_reader, "explore")
    episodes = topology_reader.episodes[topology_reader.episodes["phase"] == "explore"]
    visited_count = np.count_nonzero(topology_reader.read_latest_event(VisitsEvent).visits)

    assert "SARSA on the novelty reward" in text and "β = 7 and θ = 0.5" in text
    assert "of 240, each of up to 40 steps" in text
    assert (
        f"took {episodes['steps'].sum():,} steps in {len(episodes)} episodes and visited "
        f"{visited_count} of {topology_reader.view.state_count} states"
    ) in text


def test_skipgram_captions_show_each_recorded_round(topology_reader):
    text = join_captions(topology_reader, "embed")
    event_headers = topology_reader.get_event_headers(EmbeddingEvent)
    _, *intermediate, last = (
        topology_reader.read_event(EmbeddingEvent, event_header) for event_header in event_headers
    )

    assert "16 dimensions" in text and "window of 9." in text and "Equation 5" in text
    assert all(f"round {event.round} of {event.rounds}." in text for event in intermediate)
    assert f"After {last.rounds} rounds" in text


def test_cluster_caption_matches_partition(topology_reader):
    labels = topology_reader.read_latest_event(PartitionEvent).abstract_state
    text = join_captions(topology_reader, "cluster")

    assert f"k = {labels.max() + 1} clusters" in text
    assert f"Z from {(labels >= 0).sum()} states to {labels.max() + 1} abstract states" in text


def test_amdp_captions_match_record(topology_reader):
    amdp, text = (
        topology_reader.read_latest_event(SolvedAmdpEvent),
        join_captions(topology_reader, "solve"),
    )
    transition_count = np.count_nonzero(amdp.source != amdp.target)
    state, value = re.search(r"V\((\d+)\) = −1 \+ 0.95 × \S+ = (\S+)\. ", text).groups()

    assert f"{amdp.values.shape[1]} abstract states and {transition_count} transitions" in text
    assert float(value.replace("−", "-")) == pytest.approx(amdp.values[2, int(state)], abs=0.01)
    assert "γ = 0.95" in text and "−J" not in text
    assert f"converged in {amdp.sweep[-1]} iterations" in text
    assert f"visits {len(amdp.route)} abstract states" in text


def test_amdp_caption_gives_trap_penalty(make_real_run, tmp_path):
    (tmp_path / "trap.txt").write_text(MAZE_TEXT.replace("..........", "..T......."))
    settings = TOPOLOGY_SETTINGS | {"regions": 50, "episodes": 5}  # The trap borders a cluster.
    reader = RunReader(make_real_run("topology-paper", str(tmp_path / "trap.txt"), **settings))

    trap_penalty = -reader.read_latest_event(SolvedAmdpEvent).reward.min()
    assert f"−J = −{trap_penalty:,.0f} " in join_captions(reader, "solve")


def test_learning_captions_report_episodes_past_the_papers(topology_reader):
    text = join_captions(topology_reader, "learn")
    paper_count = topology_reader.header.settings["min_episodes"]

    assert (
        "ω = 250 and V shifted to a minimum of 0. Q(λ) starts its first episode with ε = 1." in text
    )
    assert f"of the paper's {paper_count}, with ε = " in text
    assert f"is past the paper's {paper_count}: the run continues at ε = 0.1 " in text


def test_learning_captions_do_not_attribute_chosen_episodes_to_paper(make_real_run):
    text = join_captions(RunReader(make_real_run("uniform-paper", episodes=40, regions=4)), "learn")

    assert " of 40, with ε" in text and "paper" not in text


def test_compute_epsilon_matches_learner_snapshots(topology_reader):
    run = ViewState.from_readers([topology_reader], make_theme()).focused_snapshot.run
    event_headers = topology_reader.get_event_headers(QValuesEvent)

    actual = [
        compute_epsilon(RunSnapshot(run, Playhead(event_header.step)))
        for event_header in event_headers
    ]

    expected = [
        topology_reader.read_event(QValuesEvent, event_header).epsilon
        for event_header in event_headers
    ]
    assert len(set(expected)) > 2 and actual == pytest.approx(expected)


def test_uniform_captions_describe_only_uniform_stages(uniform_reader):
    captions = collect_captions(uniform_reader)

    assert "A uniform grid cuts the maze into tiles" in " ".join(captions)
    assert "Algorithm 2" in " ".join(captions) and "Equation 6" in " ".join(captions)
    assert not re.search("Algorithm 1|Skip-gram|k-means|explores", " ".join(captions))


def test_captions_follow_mixed_stages(make_real_run):
    settings = TOPOLOGY_SETTINGS | {"embedding": "diffusion", "learner": "sweeping", "episodes": 30}
    text = " ".join(collect_captions(RunReader(make_real_run("topology-paper", **settings))))

    assert "Algorithm 1" in text and "Algorithm 2" in text and "is averaged with" in text
    assert "Skip-gram" not in text and "Q(λ)" not in text


@pytest.mark.parametrize("fixture_name", ["topology_reader", "uniform_reader"])
def test_captions_are_sentences_that_fit_two_rows(request, fixture_name):
    for caption in collect_captions(request.getfixturevalue(fixture_name)):
        assert len(textwrap.wrap(caption, 79)) <= 2
        assert caption.endswith(".")


@pytest.mark.parametrize("fixture_name", ["topology_reader", "uniform_reader"])
def test_captions_have_ascii_forms(request, fixture_name):
    for caption in collect_captions(request.getfixturevalue(fixture_name)):
        assert "?" not in map(to_ascii, caption)


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_published_run_screens_omit_variant_terms(topology_reader, size):
    async with open_playback_screen(topology_reader.run_directory, size=size) as (_, screen):
        assert "How TOPOLOGY works" in get_screen_text(screen)
        for fraction in np.linspace(0, 1, 40):
            screen.player.seek_to_progress(fraction)
            screen.redraw_screen()
            assert " · TOPOLOGY " in get_screen_text(screen).splitlines()[0]
            assert not VARIANT_ONLY_TERMS.search(get_screen_text(screen))
        assert "novelty reward" in screen.glossary and "guessed" not in screen.glossary


async def test_race_is_offered_only_at_the_end_of_a_published_run(topology_reader, run_directory):
    async with open_playback_screen(topology_reader.run_directory, size=(80, 24)) as (_, screen):
        assert "race" not in get_screen_text(screen)
        screen_text = press_keys(screen, "end")
        assert "Press B to race it against TOPOLOGY+." in screen_text and "B race" in screen_text
    async with open_playback_screen(run_directory, size=(80, 24)) as (_, screen):
        assert "race" not in press_keys(screen, "end")


async def test_race_offer_names_a_remapped_key(topology_reader):
    async with open_playback_screen(
        topology_reader.run_directory, keymap={"race_variant": ("f2",)}
    ) as (
        _,
        screen,
    ):
        assert "Press f2 to race" in press_keys(screen, "end")


async def test_race_schedule_reserves_time_for_faster_run(topology_reader, make_real_run):
    variant = RunReader(make_real_run("topology"))
    solved_step = variant.summary.steps_to_solve
    assert solved_step < topology_reader.summary.steps_explore
    async with open_playback_screen(
        topology_reader.run_directory, variant.run_directory, size=(80, 24)
    ) as (_, screen):
        assert screen.player.schedule.get_stepping_time(solved_step) >= MILESTONE_SECONDS
        screen.player.seek(Playhead(solved_step))
        screen.redraw_screen()
        assert "TOPOLOGY is exploring. TOPOLOGY+ solved it in " in get_screen_text(screen)
        assert "╭ TOPOLOGY · " in get_screen_text(screen)
        assert "╭ TOPOLOGY+ · " in get_screen_text(screen) and "╭ TOPOLOGY+ · " in get_screen_text(
            screen
        )
