"""Reading of the exportable content of a run directory, whether or not its run finished."""

from absrl.cat.events import FinalTreeEvent, LeavesEvent
from absrl.cat.history import History
from absrl.errors import InputError
from absrl.record.events import ExactSolutionEvent, FinalPolicyEvent, PartitionEvent, QValuesEvent
from absrl.record.format import Arrays
from absrl.record.reader import RunReader
from absrl.topology.events import SolvedAmdpEvent, VisitsEvent
from absrl.training.result import PartialResult, read_latest_arrays

EXPORTED_EVENT_TYPES = (
    ExactSolutionEvent,
    VisitsEvent,
    SolvedAmdpEvent,
    QValuesEvent,
    FinalTreeEvent,
    FinalPolicyEvent,
)


def read_partial_result(reader: RunReader) -> PartialResult:
    """Return the latest arrays of each kind of event.

    Raises:
        InputError: If the run has recorded nothing yet, or is corrupt so that its arrays may be
            inconsistent.
    """
    arrays = read_latest_arrays(reader)
    for event_type in EXPORTED_EVENT_TYPES:
        reader.read_latest_event(event_type)  # Reading an event validates it.
    if reader.view is not None and FinalTreeEvent.kind not in arrays:
        arrays |= _reconstruct_final_tree_arrays(reader)
    if reader.corruption_error or reader.view is None:
        message = reader.corruption_error or reader.error_message or "the run has only just begun."
        raise InputError(f"{reader.run_directory}: {message}")
    return PartialResult(reader.header, reader.view, reader.episodes, arrays, reader.run_directory)


def _reconstruct_final_tree_arrays(reader: RunReader) -> dict[str, Arrays]:
    """Build the arrays of CAT+RL's final events from its last snapshot, by kind of event."""
    if (snapshot := reader.find_latest_header(LeavesEvent)) is None or reader.view is None:
        return {}
    history = History(reader)
    tree, values = history.get_tree_at(snapshot.step), history.get_leaf_values_at(snapshot.step)
    arrays: dict[str, Arrays] = {
        FinalTreeEvent.kind: {"splits": tree.get_edit_table(), "q": values.q}
    }
    if reader.view.coordinates is not None:
        leaf_indices = tree.get_leaf_indices(tree.find_leaves(reader.view.coordinates))
        arrays[PartitionEvent.kind] = {"abstract_state": leaf_indices}
    return arrays
