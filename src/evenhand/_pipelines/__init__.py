"""The jobs: each is one public function, which knows the order of its steps."""
