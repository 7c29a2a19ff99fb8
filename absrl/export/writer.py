"""Writing of the files that `absrl export` produces for one run."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from absrl.abstractions.layer import Layer
from absrl.abstractions.region_colors import assign_region_colors
from absrl.experiments.state_arrays import collect_map_arrays, compute_learned_values
from absrl.export.animation import write_animation
from absrl.export.dot import format_amdp_dot, format_tree_dot
from absrl.export.partial_result import read_partial_result
from absrl.export.policy_module import generate_policy_source, get_tree_policy
from absrl.export.rules import format_rules
from absrl.plotting.slice_grid import draw_all_slices
from absrl.plotting.slice_layout import SliceLayout, make_slice_layout
from absrl.plotting.slice_panel import make_route_layer
from absrl.plotting.style import remove_if_exists, save_figure, use_figure_style
from absrl.record.events import QValuesEvent
from absrl.record.format import Arrays
from absrl.record.reader import RunReader
from absrl.record.summary_formatting import format_run_title
from absrl.topology.events import SolvedAmdpEvent
from absrl.training.result import PartialResult


def write_exports(
    reader: RunReader, output_directory: Path, kinds: Collection[str], formats: Sequence[str]
) -> Iterator[str]:
    """Write the requested exports that apply to the run, and yield each file's name afterwards.

    Args:
        kinds: Any of `arrays`, `graph`, `policy`, `images` and `animation`.
        formats: The file formats of the images.
    """
    result = read_partial_result(reader)
    output_directory.mkdir(parents=True, exist_ok=True)
    tree, maps = result.tree, collect_map_arrays(result)
    layout = make_slice_layout(result.view, maps.get("route"), tree)
    header = result.header
    title = format_run_title(result.view.name, header.method, header.preset, header.seed)
    title += "" if reader.summary else " · unfinished"

    if "arrays" in kinds:
        arrays = _collect_arrays(reader, result, maps)
        path = remove_if_exists(output_directory / "arrays.npz")
        np.savez_compressed(path, allow_pickle=False, **arrays)
        yield path.name
    if "graph" in kinds and tree is not None:
        text = format_tree_dot(title, tree, result.arrays["tree"]["q"], result.view.actions)
        yield _write_text(output_directory / "tree.dot", text)
    if "graph" in kinds and (amdp := reader.read_latest_event(SolvedAmdpEvent)):
        yield _write_text(output_directory / "amdp.dot", format_amdp_dot(title, result, amdp))
    if "policy" in kinds and reader.summary is not None:
        yield from _write_policy(title, result, output_directory)
    if layout is None:
        return
    with use_figure_style():
        if "images" in kinds:
            for name, heading, image_layout, layer in _iter_images(reader, result, layout, maps):
                route_name = "optimal" if name == "exact-value" else "final greedy"
                figure = draw_all_slices(image_layout, f"{heading} · {title}", layer, route_name)
                save_figure(figure, output_directory / name, formats)
                yield from (f"{name}.{suffix}" for suffix in formats)
        gif_path = output_directory / "learning.gif"
        if "animation" in kinds and write_animation(reader, result, layout, title, gif_path):
            yield gif_path.name


def _write_text(path: Path, text: str) -> str:
    """Replace the file at `path`, and return its name."""
    remove_if_exists(path).write_text(text, encoding="utf-8")
    return path.name


def _write_policy(title: str, result: PartialResult, output_directory: Path) -> Iterator[str]:
    """Write rules.txt and policy.py if the policy is a tree or a table, and yield their names."""
    tree = get_tree_policy(result)
    if tree is not None or result.policy is not None:
        yield _write_text(output_directory / "rules.txt", format_rules(title, result, tree))
        source = generate_policy_source(title, result, tree)
        yield _write_text(output_directory / "policy.py", source)


def _iter_images(
    reader: RunReader, result: PartialResult, layout: SliceLayout, maps: Arrays
) -> Iterator[tuple[str, str, SliceLayout, Layer]]:
    """Yield the file stem, heading, layout and layer of each image that the run has data for."""
    route, optimal_route = maps.get("route"), maps.get("optimal_route")
    regions, abstract_value = maps.get("abstract_state"), maps.get("abstract_value")
    if (tree := result.tree) is not None:
        regions = tree.find_leaves(layout.features)
        abstract_value = result.arrays["tree"]["q"][regions].max(axis=1)

    if result.view.maze is not None:
        initial_slices = layout.find_route_slices(route, 1)
        maze_layout = replace(layout, visible_slices=initial_slices, omitted_count=0)
        yield "maze", "The maze", maze_layout, Layer()
    if "visits" in maps:
        yield "visits", "Visits in exploration", layout, Layer(maps["visits"])
    if regions is not None:
        colors = assign_region_colors(layout.slices, regions)
        yield "partition", "Abstract states", layout, Layer(categories=colors, regions=regions)
    if abstract_value is not None:
        heading = "Potential" if tree is None else "Leaf value"
        yield "abstract-value", heading, layout, make_route_layer(abstract_value, regions, route)
    if snapshot := reader.read_latest_event(QValuesEvent):
        layer = make_route_layer(compute_learned_values(result, snapshot), None, route)
        yield "learned-value", "Learned value", layout, layer
    if "exact_value" in maps:
        layer = make_route_layer(maps["exact_value"], None, optimal_route)
        yield "exact-value", "Exact value", layout, layer


def _collect_arrays(reader: RunReader, result: PartialResult, maps: Arrays) -> Arrays:
    """Return the content of arrays.npz: `maps`, and every other array that the run has."""
    world_spec = result.view
    arrays = maps | {
        "episodes": result.episodes,
        "variables": np.array([variable.name for variable in world_spec.variables], str),
        "actions": np.array(world_spec.actions, str),
    }
    if result.coordinates is not None:
        arrays["coordinates"] = result.coordinates
    if (maze := world_spec.maze) is not None:
        arrays |= {
            "cells": maze.cells,
            "wall_below": maze.wall_below,
            "wall_right": maze.wall_right,
        }
    if result.policy is not None:
        arrays["policy"] = result.policy
    if (snapshot := reader.read_latest_event(QValuesEvent)) and result.coordinates is not None:
        shape = (len(result.coordinates), len(world_spec.actions))
        arrays["q"] = np.full(shape, np.nan, np.float32)
        arrays["q"][snapshot.state] = snapshot.q
        arrays["learned_value"] = compute_learned_values(result, snapshot)
    if amdp := reader.read_latest_event(SolvedAmdpEvent):
        arrays |= {
            "amdp_source": amdp.source,
            "amdp_target": amdp.target,
            "amdp_reward": amdp.reward,
            "amdp_duration": amdp.duration,
            "amdp_route": amdp.route,
            "amdp_value": amdp.values[-1],
        }
    if (tree := result.tree) is not None:
        arrays |= {
            "tree_parent": tree.nodes["parent"][: len(tree)],
            "tree_low": tree.low[: len(tree)],
            "tree_high": tree.high[: len(tree)],
            "tree_leaves": tree.leaves(),
            "tree_q": result.arrays["tree"]["q"],
        }
    return arrays
