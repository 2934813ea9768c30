"""What `fanfold bench` measures, and how."""
