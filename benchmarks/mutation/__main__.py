"""Mutation-tests the proof and the certificates. docs/mutation.md has the method and the counts.

    python benchmarks/mutation                  every module
    python benchmarks/mutation proof._draws     one module
    python benchmarks/mutation --again          only what the last run left unexplained

It exits with 1 if a mutant survives that survivors.toml does not explain, or if an entry there
matches no survivor.
"""

import argparse
import collections
import json
import multiprocessing
import sys
import tomllib
from pathlib import Path

from operators import mutants_of
from worker import PACKAGE, ROOT, tree_of, work

LAST_RUN = ROOT / "build" / "mutation.json"
PATIENCE = 180  # seconds, for a mutant that hangs in compiled code
NOT_BY_A_TEST = ("timeout", "crash", "import")


def run(jobs, killers):
    """Fills in `killers`. A mutant that ends its process counts as caught."""
    context = multiprocessing.get_context("spawn")
    while jobs := {module: hints for module, hints in jobs.items() if hints}:
        ours, theirs = context.Pipe(duplex=False)
        process, name = context.Process(target=work, args=(jobs, theirs), daemon=True), None
        process.start()
        theirs.close()
        try:
            while ours.poll(PATIENCE):
                event, value = ours.recv()
                if event == "trying":
                    name = value
                    del jobs[module_of(name)][name]
                elif event == "killer":
                    killers[name], name = value, None
                else:
                    return
        except EOFError:
            pass
        finally:
            process.kill()
            LAST_RUN.parent.mkdir(exist_ok=True)
            LAST_RUN.write_text(json.dumps(killers, indent=0))
        if name:
            killers[name] = "crash"
        else:
            sys.exit("The tests do not pass without a mutant. Mend them first.")


def module_of(name):
    return ".".join(name.split(".")[:2])


def explanations():
    """Each entry's kind. An entry is a mutant's name, or `module.function` for all of its own."""
    groups = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text("utf-8"))
    return {name: kind for kind in groups for group in groups[kind] for name in group["mutants"]}


def entry_for(name, explained):
    return next((x for x in (name, name.partition(":")[0]) if x in explained), None)


def report(names, killers, explained):
    """Prints the counts and whatever needs attention, and says whether anything does."""
    survivors = {
        x: entry_for(x, explained) for own in names.values() for x in own if not killers[x]
    }
    print(f"\n{'module':28}{'mutants':>8}{'caught':>8}{'survived':>9}")
    everything = [name for own in names.values() for name in own]
    for module, own in (names | {"all": everything}).items():
        alive = sum(name in survivors for name in own)
        print(f"{module:28}{len(own):8}{len(own) - alive:8}{alive:9}")
    ways = collections.Counter(killers[x] for x in everything if killers[x] in NOT_BY_A_TEST)
    print("Caught other than by a failing test:", dict(ways))
    kinds = collections.Counter(explained.get(x, "unexplained") for x in survivors.values())
    print("Survivors:", dict(kinds))
    unexplained = [name for name, entry in survivors.items() if entry is None]
    gone = [x for x in explained if not (PACKAGE / f"{module_of(x).replace('.', '/')}.py").exists()]
    stale = gone + [x for x in explained if module_of(x) in names and x not in survivors.values()]
    for title, found in (("Unexplained survivors", unexplained), ("Stale entries", stale)):
        if found:
            print(f"\n{title}:", *(json.dumps(x, ensure_ascii=False) for x in found), sep="\n  ")
    return bool(unexplained or stale)


def main():
    modules = [
        f"{folder}.{path.stem}"
        for folder in ("proof", "certificates")
        for path in sorted((PACKAGE / folder).glob("_[a-z]*.py"))
    ]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("modules", nargs="*", metavar="MODULE", help=", ".join(modules))
    parser.add_argument("--again", action="store_true", help="keep what the last run settled")
    options = parser.parse_args()
    if unknown := set(options.modules) - set(modules):
        parser.error(f"no module {', '.join(unknown)}; choose from {', '.join(modules)}")
    names = {m: [x.name for x in mutants_of(m, tree_of(m))] for m in options.modules or modules}
    killers = json.loads(LAST_RUN.read_text()) if LAST_RUN.exists() else {}
    explained = explanations()

    def settled(name):
        return options.again and name in killers and (killers[name] or entry_for(name, explained))

    run({m: {x: killers.get(x) for x in names[m] if not settled(x)} for m in names}, killers)
    sys.exit(report(names, killers, explained))


if __name__ == "__main__":
    main()
