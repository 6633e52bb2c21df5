"""`python -m cdeeponet`, which is how `torchrun -m` starts the command."""

from cdeeponet.cli.main import main

main(prog_name="cdeeponet")
