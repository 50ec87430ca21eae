from raysgl.cli import main

main(prog_name="raysgl")
