// The wildcards whose tables have writes that are filed under their own names, as monthly ones are.
UNWIND $wildcards AS id
WITH id, split(id, '*') AS parts
WHERE EXISTS {
  MATCH (write:Write)
  WHERE write.asset STARTS WITH parts[0] AND write.asset ENDS WITH parts[-1]
    AND write.asset <> id AND write.at >= $since
}
RETURN collect(id) AS ids
