"""All the assets, schemas and scripts of one state, and the graph that they give. No I/O."""
