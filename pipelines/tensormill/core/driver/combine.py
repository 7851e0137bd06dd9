"""Run the stages that see the whole dataset and add fields to it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tensormill.core.changes.recipe import hash_of, released_form
from tensormill.core.contract.pipeline import Combiner
from tensormill.core.contract.settings import as_json
from tensormill.core.driver.session import Session
from tensormill.core.planning.history import State, present
from tensormill.core.worker.conform import SchemaMisfit
from tensormill.core.worker.messages import PART_BYTES
from tensormill.core.worker.row_buffer import conform_columns
from tensormill.dataset.manifest import Combined, Manifest
from tensormill.dataset.parts import part_name, write_part
from tensormill.dataset.rows import Rows
from tensormill.dataset.stored import StoredDataset
from tensormill.errors import Unfinished
from tensormill.export.intact import require_intact_parts
from tensormill.store import disk
from tensormill.store.contract import Store, write_json


def combine(
    store: Store, draft: Manifest, keys_digest: str, combiners: Sequence[Combiner], state: State, session: Session
) -> Manifest:
    """Add each combining stage's fields to a manifest that is not committed yet. Each sees those before it."""
    made_from, format1_stamp = hash_of([draft.digest, keys_digest]), draft.digest
    for combiner in combiners:
        schema, made_with = dict(combiner.schema), as_json(combiner.made_with)
        fields = {name: str(field) for name, field in schema.items()}
        made_from = hash_of([made_from, combiner.name, made_with, fields])
        done = state.manifest.combined.get(combiner.name) if state.manifest else None
        if done and state.manifest and not done.made_from and state.manifest.items_digest == draft.items_digest:
            format1_stamp = hash_of([format1_stamp, combiner.name, released_form(made_with), fields])
            done = replace(done, made_from=made_from) if done.stamp == format1_stamp else None
        if not (done and done.made_from == made_from and combiner.name not in state.damaged and _is_whole(store, done)):
            write_json(store, path := f"scratch/draft-{disk.token()}.json", draft)
            stored, below = StoredDataset(store, draft, path), f"combined/{disk.token()}"
            require_intact_parts(stored, session)
            parts = [
                write_part(store.at(below), part_name(index, draft.run), schema, pieces)
                for index, pieces in enumerate(_combined_rows(combiner, stored, session))
            ]
            store.discard([path])
            done = Combined(made_from, below, schema, parts, made_from)
        draft = replace(draft, combined=draft.combined | {combiner.name: done})
    return draft


def _is_whole(store: Store, combined: Combined) -> bool:
    return present(store.at(combined.folder).snapshot(), combined.parts)


def _combined_rows(combiner: Combiner, stored: StoredDataset, session: Session) -> Iterator[list[Rows]]:
    """A combining stage's results, a part's worth at a time."""
    pieces: list[Rows] = []
    count = nbytes = 0
    for values in combiner.run(stored, session.beside_scratch()) if len(stored) else ():
        try:
            rows = conform_columns(values, len(next(iter(values.values()))), combiner.schema)
        except SchemaMisfit as error:
            raise Unfinished(f'stage "{combiner.name}": {error}') from None
        pieces.append(rows)
        count, nbytes = count + rows.count, nbytes + rows.nbytes
        if nbytes >= PART_BYTES:
            yield pieces
            pieces, nbytes = [], 0
    if count != len(stored):
        raise Unfinished(f'stage "{combiner.name}" gave {count:,} rows for a dataset of {len(stored):,}.')
    yield pieces
