"""The fork server imports this module last. No other process may import it, because importing it has effects."""

import gc

from tensormill_cluster.worker.exit_with_parent import end_with_parent

end_with_parent()
gc.freeze()  # Garbage collection in a forked worker then neither visits nor copies the imported objects.
