UNWIND $ids AS id
MATCH (flag:ColumnFlag {id: id})
RETURN id, flag.primary_key AS primary_key, flag.personal_data AS personal_data
