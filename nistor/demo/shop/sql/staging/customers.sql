CREATE OR REPLACE VIEW staging.customers AS
SELECT
  customer_id,
  LOWER(TRIM(email)) AS email,
  TO_HEX(SHA256(LOWER(TRIM(email)))) AS email_hash,
  CONCAT('***', RIGHT(phone, 4)) AS phone_ending,
  full_name,
  COALESCE(country, 'unknown') AS country,
  marketing_opt_in,
  DATE(created_at) AS first_seen,
  SYS_LOAD_ID,
  SYS_UPDATED_AT
FROM raw.customers
WHERE TRUE
QUALIFY ROW_NUMBER() OVER (PARTITION BY customer_id ORDER BY SYS_UPDATED_AT DESC) = 1;
