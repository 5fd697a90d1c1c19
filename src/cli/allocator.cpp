// Replaces operator new and delete, for the command alone: the library leaves that choice to its caller.
#include <mimalloc-new-delete.h>
