// What the page and its server say to each other, for the type check of static/.

type Answer = {
  version: string;
  predicted: string;
  confidence: number;
  label_probability?: number | null;
  is_flagged?: boolean;
  // From a slide's results.
  probabilities?: [string, number][] | null;
  flags?: string[];
  uncertainty?: number | null;
  attention?: number | null;
};

type Case = {
  digest: string;
  name: string;
  label: string | null;
  kind: "test" | "suspect" | "validation" | "dropped" | "other" | "slide" | "tile";
  whole?: "slide" | "patient" | null; // What a verdict is about, where that is more than the image.
  // Of a slide's results.
  revision?: string;
  classes?: string[];
  facts: Record<string, string>;
  answer: Answer | null;
};

type ModelFacts = { version: string; classes: string[]; model_id: string };

type Session = {
  title: string;
  model: ModelFacts;
  classes: string[];
  cases: Case[];
  patients: string[];
  has_slides: boolean;
  has_diagnoses: boolean;
  upload_limit: number;
  methods: Record<string, string>;
  palettes: Record<string, string>;
  typical_level: number;
};

type View = Answer & ModelFacts & {
  probabilities: [string, number][];
  uncertainty: number | null;
  unfamiliarity: number | null;
  flags: string[];
  map_class: string;
  method: string;
  caption: string;
  is_measured: boolean;
  size: [number, number];
  overlay: string;
  members: { name: string; share: number | null; overlay: string }[];
};

type Opinion = {
  version?: string;
  predicted?: string;
  class_agrees?: boolean | null;
  label?: string | null;
  withdraws?: boolean;
  map_class?: string;
  method?: string;
  map_agrees?: boolean | null;
  patient?: string;
  comment?: string;
  settlement?: string | null;
};

type Standing = {
  said: Opinion[];
  versions: string[];
  earlier: { version: string; text: string }[];
  dispute: { positions: string[]; settlement: string | null } | null;
};

type Progress = { reviewer: string; images: Record<string, Standing | undefined>; left_out: string[] };

type Tally = { verdicts: number; class_agrees: number[]; map_agrees: number[] };

type Tallies = {
  version: string;
  reviewers: string[];
  overall: Tally;
  classes: (Tally & { name: string })[];
};

type Summary = {
  versions: Tallies[];
  manifest: string[];
  has_manifest: boolean;
  beside: "slides" | "images" | null;
  rerun: string;
  folder: string;
};

// Left, top, width and height, in a slide's full-size pixels.
type Box = [number, number, number, number];

// The cases are left out while they are as the page has them.
type Shelf = { revision: string; problems: string[]; cases?: Case[]; missing?: string[] };

type SlideView = {
  width: number;
  height: number;
  microns: number;
  size: string;
  piece: number;
  step: [number, number];
  model: ModelFacts;
  classes: { name: string; colour: string; area: string }[];
  overlays: { title: string; ends: string[] | null }[];
  regions: { box: Box; peak: [number, number]; text: string }[];
};

// The part of OpenSeadragon that the page uses.
type Point = { x: number; y: number };

type PieceJob = {
  src: string;
  finish(data: ImageBitmap, request: null, type: string): void;
  fail(message: string, request: null): void;
};

type Dragon = {
  viewport: {
    getBounds(current: boolean): Point & { width: number };
    getCenter(): Point;
    getMinZoom(): number;
    goHome(immediately: boolean): void;
    zoomTo(zoom: number, around: null, immediately: boolean): void;
    panTo(centre: Point, immediately: boolean): void;
  };
  drawer: { draw(images: object[]): void };
  world: { getItemAt(index: number): { getFullyLoaded(): boolean } | undefined };
  imageLoader: { clear(): void };
  addHandler(
    name: string,
    handle: (event: { quick: boolean; position: Point; preventDefaultAction: boolean }) => void,
  ): void;
  addTiledImage(options: object): void;
  close(): void;
};

declare const OpenSeadragon: ((options: object) => Dragon) & { Point: new (x: number, y: number) => Point };

// Any of the page's elements.
type Part =
  & HTMLInputElement
  & Pick<HTMLImageElement, "naturalWidth" | "naturalHeight">
  & Pick<HTMLDialogElement, "open" | "showModal" | "close">;
