from kgvqa.cli.main import main

main(prog_name="kgvqa")
