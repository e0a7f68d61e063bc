# The site. Paths start from nbs/, whose _quarto.yml includes this file.
project:
  output-dir: _docs

ipynb-filters: [../tools/quarto_filter.py]

format:
  html:
    theme: [cosmo, site.scss]
    toc: true
    grid:
      body-width: 950px # a line of code has up to 120 characters
      margin-width: 200px
    html-math-method: mathml # needs no script from another host

website:
  title: acat-ascm
  page-navigation: true
  sidebar:
    style: docked
    search: true
    collapse-level: 1
    contents:
      - text: Start here
        href: index.ipynb
      - install.ipynb
      - how_to.ipynb
      - section: Tutorials
        contents:
          - tutorials/spreadsheet.ipynb
          - tutorials/inbox.ipynb
          - tutorials/finding.ipynb
          - tutorials/names.ipynb
          - tutorials/pairs.ipynb
          - tutorials/changing.ipynb
          - tutorials/your_idea.ipynb
          - experiments/papers/reproduce.ipynb
          - experiments/free_gpu.ipynb
      - section: Reference
        contents:
          - reference.ipynb
          - reference/commands.ipynb
          - reference/settings.ipynb
          - reference/report.ipynb
          - reference/sklearn.ipynb
          - reference/limits.ipynb
      - section: Using it
        contents:
          - fewshot/config.ipynb
          - sources/languages.ipynb
          - core/patterns.ipynb
          - data/readers.ipynb
          - data/files.ipynb
          - data/labels.ipynb
          - data/label_sets.ipynb
          - data/copies.ipynb
          - data/writers.ipynb
          - core/device.ipynb
          - api/estimate.ipynb
          - api/evaluation.ipynb
          - api/review.ipynb
          - api/explanation.ipynb
          - api/html_report.ipynb
          - api/suggestions.ipynb
          - api/stopping.ipynb
          - api/counting.ipynb
          - api/widget.ipynb
          - fewshot/drift.ipynb
          - data/sheet.ipynb
          - api/folder.ipynb
          - api/export.ipynb
          - fewshot/student.ipynb
      - course/prompting.ipynb
      - section: ASCM, the paper
        contents:
          - ascm/overview.ipynb
          - ascm/head.ipynb
          - ascm/vectors.ipynb
          - ascm/synonyms.ipynb
          - ascm/model.ipynb
          - ascm/fine_tuning.ipynb
          - ascm/stair.ipynb
          - ascm/rankers.ipynb
          - ascm/distillation.ipynb
          - ascm/method.ipynb
          - ascm/settings.ipynb
      - section: aCat, the paper
        contents:
          - acat/overview.ipynb
          - acat/prompt_encoder.ipynb
          - acat/corrector.ipynb
          - acat/model.ipynb
          - acat/answers.ipynb
          - acat/stages.ipynb
          - acat/anchors.ipynb
          - acat/settings.ipynb
      - section: Our method
        contents:
          - fewshot/overview.ipynb
          - sources/index.ipynb
          - sources/mask.ipynb
          - sources/wording.ipynb
          - sources/embedder.ipynb
          - sources/entailment.ipynb
          - sources/ngrams.ipynb
          - sources/task.ipynb
          - fewshot/fusion.ipynb
          - fewshot/pool.ipynb
          - fewshot/model.ipynb
          - fewshot/other.ipynb
          - fewshot/ridge.ipynb
          - fewshot/multilabel.ipynb
          - fewshot/tuning.ipynb
          - fewshot/triage.ipynb
          - fewshot/weak.ipynb
          - fewshot/fit.ipynb
          - fewshot/active_learning.ipynb
      - section: Comparisons
        contents:
          - baselines/supervised.ipynb
          - baselines/verbalizer.ipynb
          - baselines/pet.ipynb
          - baselines/ipet.ipynb
          - baselines/translation.ipynb
          - baselines/uda.ipynb
          - baselines/mixtext.ipynb
          - baselines/prefix.ipynb
          - baselines/multiple_choice.ipynb
      - section: Benchmarks
        contents:
          - benchmarks/jobs.ipynb
          - benchmarks/finding.ipynb
          - benchmarks/suite.ipynb
          - benchmarks/speed.ipynb
          - benchmarks/cost.ipynb
          - benchmarks/decisions.ipynb
          - benchmarks/trust.ipynb
          - benchmarks/promises.ipynb
          - benchmarks/precision.ipynb
          - benchmarks/export.ipynb
          - benchmarks/whole_model.ipynb
          - benchmarks/rates.ipynb
          - benchmarks/centring.ipynb
          - benchmarks/teachers.ipynb
          - benchmarks/planted_word.ipynb
          - benchmarks/superglue.ipynb
          - benchmarks/gpu.ipynb
      - section: The papers' results
        contents:
          - reports/claims.ipynb
          - reports/paper_scale.ipynb
          - reports/compare.ipynb
          - reports/ascm_table_1.ipynb
          - reports/ascm_table_2.ipynb
          - reports/ascm_table_3.ipynb
          - reports/ascm_table_4.ipynb
          - reports/ascm_table_5.ipynb
          - reports/ascm_table_6.ipynb
          - reports/ascm_table_7.ipynb
          - reports/ascm_table_8.ipynb
          - reports/ascm_table_9.ipynb
          - reports/ascm_table_10.ipynb
          - reports/ascm_table_11.ipynb
          - reports/ascm_figure_1.ipynb
          - reports/ascm_figure_2.ipynb
          - reports/ascm_figure_3.ipynb
          - reports/ascm_figure_4.ipynb
          - reports/ascm_figure_5.ipynb
          - reports/ascm_oracle.ipynb
          - reports/acat_table_1.ipynb
          - reports/acat_table_2.ipynb
          - reports/acat_table_b1.ipynb
          - reports/acat_table_b2.ipynb
          - reports/acat_table_b3.ipynb
          - reports/acat_figure_1.ipynb
          - reports/acat_oracle.ipynb
      - section: Inside the lessons
        contents:
          - lessons/course.ipynb
          - lessons/tickets.ipynb
          - lessons/tiny.ipynb
      - section: Inside the encoder
        contents:
          - core/architectures.ipynb
          - core/attention.ipynb
          - core/backbone.ipynb
          - core/batching.ipynb
          - core/cache.ipynb
          - core/classifier.ipynb
          - core/encoder.ipynb
          - core/host.ipynb
          - core/int8.ipynb
          - core/library.ipynb
          - core/messages.ipynb
          - core/pretrained.ipynb
          - core/prompts.ipynb
          - core/settings.ipynb
          - core/supervised.ipynb
          - core/training.ipynb
          - core/vocabulary.ipynb
          - core/writing.ipynb
      - section: Inside the data
        contents:
          - data/class_table.ipynb
          - data/escapes.ipynb
          - data/headers.ipynb
          - data/in_place.ipynb
          - data/merging.ipynb
          - data/rows.ipynb
          - data/splits.ipynb
          - data/superglue.ipynb
          - data/tasks.ipynb
          - data/tool_exports.ipynb
          - data/workbooks.ipynb
      - section: Inside the interface
        contents:
          - api/ascm.ipynb
          - api/acat.ipynb
          - api/arguments.ipynb
          - api/answers.ipynb
          - api/card.ipynb
          - api/estimator.ipynb
          - api/labeller.ipynb
          - api/labelling.ipynb
          - api/loading.ipynb
          - api/migration.ipynb
          - api/paths.ipynb
          - api/plan.ipynb
          - api/storage.ipynb
          - public.ipynb
      - section: Inside the exports
        contents:
          - export/onnx_graph.ipynb
          - export/onnx_int8.ipynb
          - export/runtime.ipynb
          - export/transformers_export.ipynb
      - section: Inside the commands
        contents:
          - cli/count.ipynb
          - cli/demo.ipynb
          - cli/evaluate.ipynb
          - cli/explain.ipynb
          - cli/export.ipynb
          - cli/inputs.ipynb
          - cli/inspect.ipynb
          - cli/main.ipynb
          - cli/outputs.ipynb
          - cli/parser.ipynb
          - cli/predict.ipynb
          - cli/reproduce.ipynb
          - cli/suggest.ipynb
          - cli/train.ipynb
          - cli/training_set.ipynb
      - section: Inside the experiments
        contents:
          - experiments/papers/planted.ipynb
          - experiments/papers/ascm.ipynb
          - experiments/papers/bootstrap.ipynb
          - experiments/papers/claims.ipynb
          - experiments/papers/comparing.ipynb
          - experiments/papers/costs.ipynb
          - experiments/papers/drawing.ipynb
          - experiments/papers/grid.ipynb
          - experiments/papers/layouts.ipynb
          - experiments/papers/one_lesson.ipynb
          - experiments/papers/preflight.ipynb
          - experiments/papers/protocol.ipynb
          - experiments/papers/report_files.ipynb
          - experiments/papers/results.ipynb
          - experiments/papers/scales.ipynb
          - experiments/papers/smoke.ipynb
          - experiments/papers/superglue.ipynb
          - experiments/papers/task_files.ipynb
          - experiments/papers/teachers.ipynb
          - experiments/papers/variants.ipynb
          - experiments/papers/words.ipynb
          - experiments/run_acat.ipynb
          - experiments/run_ascm.ipynb
          - experiments/run_preflight.ipynb
          - experiments/runner/gpu.ipynb
          - experiments/runner/ideas.ipynb
          - experiments/runner/journal.ipynb
          - experiments/runner/old_records.ipynb
          - experiments/runner/predictions.ipynb
          - experiments/runner/records.ipynb
          - experiments/runner/slurm.ipynb
          - experiments/runner/workers.ipynb
      - contributing.ipynb
      - credit.ipynb
