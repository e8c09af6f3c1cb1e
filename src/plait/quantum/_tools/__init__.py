"""Drawing, counting and training circuits."""
