"""From a folder or a manifest to a patient-wise split, in TFRecords."""
