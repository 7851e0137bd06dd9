"""Counts, times and summaries as people read them."""

from tensormill.core.contract.events import Progress
from tensormill.dataset.status import Summary
from tensormill.text import in_time


def pace(progress: Progress) -> str:
    words = [f"{progress.done:,} of {progress.total:,} {progress.unit}"]
    if progress.failed:
        words.append(f"{progress.failed:,} failed")
    if progress.eta_s is not None:
        words.append(f"{progress.rate:,.0f}/s" if progress.rate >= 10 else f"{progress.rate:.2g}/s")
        finished = progress.done == progress.total
        words.append(f"in {in_time(progress.elapsed_s)}" if finished else f"{in_time(progress.eta_s)} left")
    return ", ".join(words)


def outcome(summary: Summary) -> str:
    items = summary.items
    return (
        f"{items.total:,} items: {items.built:,} built, {items.reused:,} reused, {items.skipped:,} skipped, "
        f"{items.failed:,} failed. {summary.rows:,} rows"
        + (f", digest {summary.digest}" if summary.digest else "")
        + (" (mixed: built with more than one set of settings or code)." if summary.mixed else ".")
    )
