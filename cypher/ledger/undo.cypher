MATCH (write:Write) WHERE write.id IN $ids
DELETE write
