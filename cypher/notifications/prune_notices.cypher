MATCH (notice:Notice) WHERE notice.at < $before
WITH notice LIMIT 10000
DELETE notice
RETURN count(*) AS deleted
