"""A folder of versions in S3 or GCS, where there is no rename and no lock."""
