"""The built-in benchmarks. Each module turns a dataset's files into samples."""

from harness.registry import BenchmarkEntry

BENCHMARKS = [
    BenchmarkEntry(
        "egotaskqa",
        "harness.benchmarks.egotaskqa:EgoTaskQA",
        "Questions about goal-directed tasks",
        dataset="egotaskqa",
        demo="harness.synthetic.egotaskqa:PART",
    ),
    BenchmarkEntry(
        "qaego4d",
        "harness.benchmarks.qaego4d:QAEgo4D",
        "Open questions about 8-minute clips",
        dataset="qaego4d",
        demo="harness.synthetic.qaego4d:PART",
    ),
    BenchmarkEntry(
        "qaego4d-closed",
        "harness.benchmarks.qaego4d_closed:QAEgo4DClosed",
        "QAEgo4D with four choices",
        dataset="qaego4d",
        demo="harness.synthetic.choices:QAEGO4D_CLOSED",
    ),
    BenchmarkEntry(
        "egoschema",
        "harness.benchmarks.egoschema:EgoSchema",
        "Five choices about 3-minute clips",
        dataset="egoschema",
        demo="harness.synthetic.choices:EGOSCHEMA",
    ),
    BenchmarkEntry(
        "ttm",
        "harness.benchmarks.ttm:TalkingToMe",
        "Is this person talking to the wearer?",
        dataset="ego4d",
        demo="harness.synthetic.social:TTM",
    ),
    BenchmarkEntry(
        "lam",
        "harness.benchmarks.lam:LookingAtMe",
        "Is this face looking at the wearer?",
        dataset="ego4d",
        demo="harness.synthetic.social:LAM",
    ),
    BenchmarkEntry(
        "asd",
        "harness.benchmarks.asd:ActiveSpeaker",
        "Is this face speaking?",
        dataset="ego4d",
        demo="harness.synthetic.social:ASD",
    ),
    BenchmarkEntry(
        "pnr",
        "harness.benchmarks.state_change:PointOfNoReturn",
        "When does an object change its state?",
        dataset="ego4d",
        demo="harness.synthetic.state_change:PNR",
    ),
    BenchmarkEntry(
        "oscc",
        "harness.benchmarks.state_change:StateChange",
        "Does an object change its state?",
        dataset="ego4d",
        demo="harness.synthetic.state_change:OSCC",
    ),
    BenchmarkEntry(
        "lta",
        "harness.benchmarks.forecasting:Anticipation",
        "The next 20 actions",
        dataset="ego4d",
        demo="harness.synthetic.forecasting:LTA",
    ),
    BenchmarkEntry(
        "ar",
        "harness.benchmarks.forecasting:Recognition",
        "The verb and noun of an action",
        dataset="ego4d",
        demo="harness.synthetic.forecasting:AR",
    ),
]
