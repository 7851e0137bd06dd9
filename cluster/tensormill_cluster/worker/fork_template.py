"""The fork server imports this module last. No other process may import it, because importing it has effects."""

import gc
import warnings

from tensormill_cluster.worker.exit_with_parent import end_with_parent

end_with_parent()
# Many workers that start at once queue for one lock, which Dask mistakes for a slow file system.
warnings.filterwarnings("ignore", "Creating scratch directories is taking")
gc.freeze()  # Garbage collection in a forked worker then neither visits nor copies the imported objects.
