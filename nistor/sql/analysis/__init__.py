"""From a tree and schemas to names, types, lineage and faults."""
