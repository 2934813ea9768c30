"""Files that live elsewhere: behind HTTP, SFTP or any of fsspec's stores."""
