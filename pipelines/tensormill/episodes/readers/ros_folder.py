"""ROS 2 bags: a folder with metadata.yaml beside SQLite or MCAP files, or one SQLite file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from tensormill.episodes.readers import mcap_file
from tensormill.episodes.readers.contract import Damaged, Piece, Request, library
from tensormill.episodes.readers.messages import Channel, Messages
from tensormill.episodes.store.forms import ROS_METADATA


def read(path: Path, request: Request) -> Iterator[Piece]:
    if path.is_dir():
        described = yaml.safe_load((path / ROS_METADATA).read_bytes())["rosbag2_bagfile_information"]
        if described["storage_identifier"] == "mcap" and not described.get("compression_format"):
            return _mcap_files([path / Path(name).name for name in described["relative_file_paths"]], request)
    return _with_rosbags(path, request)


def _mcap_files(paths: list[Path], request: Request) -> Iterator[Piece]:
    damage = None
    for path in paths:
        try:
            yield from mcap_file.read(path, request)
        except Damaged as found:
            damage = damage or found
    if damage:
        raise damage


def _with_rosbags(path: Path, request: Request) -> Iterator[Piece]:
    messages = Messages(request)
    with library("rosbags.rosbag2", "ros").Reader(path) as bag:
        for connection in bag.connections:
            messages.declare(connection.id, _channel(connection))
        wanted = [connection for connection in bag.connections if connection.id in messages.wanted]
        for connection, t_ns, message in bag.messages(wanted) if wanted else ():
            messages.add(messages.wanted[connection.id], t_ns, bytes(message))
            if messages.is_full:
                yield messages.take()
    yield messages.take()


def _channel(connection: Any) -> Channel:
    """Bags from before ROS 2 Iron hold no definitions, so only the standard types can be read from them."""
    definition, encoding = connection.msgdef.data, connection.ext.serialization_format
    if not definition:
        types = library("rosbags.typesys", "ros")
        standard = types.get_typestore(types.Stores.ROS2_HUMBLE)
        if connection.msgtype not in standard.fielddefs:
            return Channel(connection.topic, f"{connection.msgtype}, without its definition")
        definition = standard.generate_msgdef(connection.msgtype, ros_version=2)[0]
    return Channel(connection.topic, encoding, connection.msgtype, definition, connection.msgdef.format.name == "IDL")
