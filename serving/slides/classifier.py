"""Takes one slide after another from its file to its results, with one model."""

import contextlib
import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from histoline.common.bucket_paths import as_path
from histoline.common.errors import InputError
from histoline.common.parallel import map_in_threads
from histoline.imaging.bucket_slides import slide_at
from histoline.imaging.class_map import draw_attention_map, draw_class_map
from histoline.imaging.decode import Picture
from histoline.imaging.quality import Quality
from histoline.imaging.slides import Tiling
from histoline.imaging.tissue import Overview, choose_tiles, read_overview, tissue_shares
from histoline.model.bag import Diagnosis
from histoline.model.predictor import MissingSignature, Predictor
from histoline.model.shift import ShiftTally
from histoline.serving.slides.content import digest_meanwhile
from histoline.serving.slides.embeddings import embedding_file
from histoline.serving.slides.findings import Findings
from histoline.serving.slides.geojson import feature_file, region_feature
from histoline.serving.slides.job import EMBEDDINGS_FILE, Draft, Job, Steps, relative_file
from histoline.serving.slides.record import DecidingTile, Grid, Options, SlideRecord
from histoline.serving.slides.regions import RegionTally, outlines
from histoline.serving.slides.request import Request
from histoline.serving.slides.results import ATTENTION_FILE, MAP_FILE, REGIONS_FILE, TOP_FOLDER
from histoline.serving.slides.survey import Asking, Survey
from histoline.serving.slides.tables import finish_tables, tile_table
from histoline.serving.slides.top_tiles import DECIDED, deciding, most_confident, write_heatmaps

MOST_DECIDING = 50


class Classifier:
    def __init__(self, model: Predictor, request: Request, *, is_local: bool) -> None:
        """Refuses at once what would fail for every slide."""
        self._model, self.request, self._is_local = model, request, is_local
        self.info, self.version = model.identify()
        self._tile_size, _ = request.scale.of_model(self.info)
        index = self.info.aggregator.positive_index
        self._positive = None if index is None else self.info.classes[index]
        if request.embeddings and not self._takes_pixels:
            raise InputError(
                "--embeddings needs a model with the pixels signature. `histoline run` exports one."
            )

    def classify(self, job: Job, draft: Draft, step: Steps) -> SlideRecord:
        slide, options = slide_at(job.source.file), job.options
        tiling = Tiling.of(slide, options.slide_mpp, options.tile_size, options.model_mpp)
        with step("Finding tissue") as line:
            overview = read_overview(tiling)
            tissue = tissue_shares(overview)
            chosen = choose_tiles(tissue, options.min_tissue)
            across, down = tiling.step
            line.summary = f"in {chosen.sum():,} of {chosen.size:,} tiles of {across}x{down} pixels"
        if not chosen.any():
            raise InputError(
                f"No tissue was found on {job.source.name}. --min-tissue 0 classifies every tile."
            )
        digest = digest_meanwhile(as_path(job.source.file))
        with step("Classifying"):
            survey = self._survey(overview, options, draft, chosen, tissue)
            if diagnosis := self._model.diagnose(survey.bag) if len(survey.bag) else None:
                survey.findings.shares[survey.findings.counted] = diagnosis.shares
        with step("Tables and regions"):
            regions = self._write_tables(survey, draft)
        with step("Pictures"), ThreadPoolExecutor(1) as thread:
            maps = thread.submit(_draw_maps, overview, survey, draft)
            self._draw_top_tiles(survey, diagnosis, draft.folder / TOP_FOLDER)
            maps.result()
        return self._record(job, digest.result(), draft.home, survey, diagnosis, regions)

    def _survey(
        self,
        overview: Overview,
        options: Options,
        draft: Draft,
        chosen: NDArray[np.bool_],
        tissue: NDArray[np.float32],
    ) -> Survey:
        info, tiling = self.info, overview.tiling
        rules = Quality.of(overview, options.model_mpp)
        judge = functools.partial(rules.fault, sought=options.leave_out)
        grid = Grid(width=tiling.slide.width, height=tiling.slide.height, step=tiling.step)
        findings = Findings.blank(grid, options.slide_mpp, info.classes)
        survey = Survey(tiling, findings, ShiftTally(info.reference, self.version), judge)
        with contextlib.ExitStack() as files:
            write_row = files.enter_context(tile_table(draft.partial_table, info.classes))
            write_embedding = None
            if self.request.embeddings:
                file = draft.folder / EMBEDDINGS_FILE
                write_embedding = files.enter_context(
                    embedding_file(file, draft.name, info.model_id, tiling, options, chosen)
                )
            for tile, answer in survey.classify(self._asking(), chosen, tissue):
                write_row(tile)
                if write_embedding and answer.embedding is not None:
                    write_embedding(answer.embedding)
        return survey

    def _asking(self) -> Asking:
        if self.request.fast:
            return functools.partial(self._model.iter_predict, fast=True)
        if self.request.embeddings or (self._pixels_fit and self._takes_pixels):
            return self._model.iter_embed
        return self._model.iter_predict

    @property
    def _pixels_fit(self) -> bool:
        """A tile that is too large for a proxy may still pass it as PNG."""
        width, height = self._tile_size
        return self._is_local or 3 * width * height <= self._model.bytes_per_request

    @functools.cached_property
    def _takes_pixels(self) -> bool:
        """That saves encoding each tile. The first release's models do not."""
        try:
            next(self._model.iter_embed([Picture(Image.new("RGB", self._tile_size))]))
        except MissingSignature:
            return False
        return True

    def _write_tables(self, survey: Survey, draft: Draft) -> RegionTally:
        findings, has_attention = survey.findings, survey.has_attention
        finish_tables(draft.partial_table, draft.folder, findings, has_attention=has_attention)
        regions = RegionTally(findings.classes, self._positive)
        with feature_file(draft.folder / REGIONS_FILE, findings.classes) as write:
            for outline in outlines(findings, has_attention=has_attention):
                write(region_feature(outline))
                regions.add(outline.region)
        return regions

    def _draw_top_tiles(self, survey: Survey, diagnosis: Diagnosis | None, folder: Path) -> None:
        findings, count = survey.findings, self.request.top
        if diagnosis and survey.has_attention:
            tiles = {
                place: f"{100 * findings.shares[place[::-1]]:.3g}% of the slide's attention"
                for place in deciding(findings, self._positive, count)
            }
            called = findings.classes.index(diagnosis.label)
            write_heatmaps(folder, DECIDED, called, tiles, survey.tiling, self._model)
            return

        def draw(label: str) -> None:
            tiles = dict.fromkeys(most_confident(findings, label, count), "")
            index = findings.classes.index(label)
            write_heatmaps(folder, label, index, tiles, survey.tiling, self._model)

        list(map_in_threads(draw, findings.classes, self._model.concurrency))

    def _record(
        self,
        job: Job,
        digest: str,
        home: Path,
        survey: Survey,
        call: Diagnosis | None,
        regions: RegionTally,
    ) -> SlideRecord:
        findings = survey.findings
        has_order = survey.has_attention or self._positive is not None
        return SlideRecord(
            source=job.source,
            relative_file=relative_file(job.source, home),
            fingerprint=job.fingerprint,
            stamp=job.stamp,
            digest=digest,
            model_id=self.info.model_id,
            version=self.version,
            classes=findings.classes,
            positive_class=self._positive,
            has_attention=survey.has_attention,
            options=job.options,
            grid=findings.grid,
            predicted=call.label if call else None,
            probabilities=call.probabilities if call else {},
            rule=self.info.aggregator.describe(findings.classes),
            areas=regions.areas,
            largest=regions.largest,
            regions=regions.ranked,
            deciding=[
                DecidingTile(
                    box=findings.box(column, row),
                    label=findings.classes[findings.found[row, column]],
                    share=findings.shares[row, column],
                )
                for column, row in deciding(findings, self._positive, MOST_DECIDING * has_order)
            ],
            quality=survey.quality,
            shift=survey.tally.shift(),
        )


def _draw_maps(overview: Overview, survey: Survey, draft: Draft) -> None:
    findings = survey.findings
    is_doubtful = findings.flagged | ((findings.found >= 0) & ~findings.counted)
    class_map = draw_class_map(overview, findings.classes, findings.found, is_doubtful)
    draft.save_map(class_map, draft.folder / MAP_FILE)
    if survey.has_attention and findings.counted.any():
        attention = draw_attention_map(overview, findings.shares, findings.counted)
        draft.save_map(attention, draft.folder / ATTENTION_FILE)
