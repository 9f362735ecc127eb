"""The two KFP components. KFP copies their source into the pipeline, so they only delegate."""

from kfp.dsl import HTML, ClassificationMetrics, Metrics, Output


def step(
    node: str,
    run: str,
    data: str,
    workspace: str,
    serving_root: str = "",
    compiled: str = "{}",
    config: str = "",
    settings: list = [],  # type: ignore[type-arg]  # noqa: B006
) -> str:
    """Runs one TFX component. The first has no `run`, and starts one."""
    from histoline.kubeflow.steps import run_step, start_run

    run = run or start_run(data, workspace, serving_root, compiled, config, settings)
    run_step(node, run, data, workspace)
    return run


def last_step(
    node: str,
    run: str,
    data: str,
    workspace: str,
    metrics: Output[Metrics],
    confusion_matrix: Output[ClassificationMetrics],
    report: Output[HTML],
) -> bool:
    """Runs the last TFX component, and shows the results. Returns whether the model is blessed."""
    from histoline.kubeflow.steps import finish_run, run_step

    run_step(node, run, data, workspace)
    return finish_run(run, workspace, metrics, confusion_matrix, report)
