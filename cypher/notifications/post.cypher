UNWIND $notices AS properties
MERGE (notice:Notice {id: properties.id})
SET notice = properties
