// What the page and its server say to each other, for the type check of static/.

type Answer = {
  version: string;
  predicted: string;
  confidence: number;
  label_probability?: number | null;
  is_flagged?: boolean;
};

type Case = {
  digest: string;
  name: string;
  label: string | null;
  kind: "test" | "suspect" | "dropped" | "other";
  facts: Record<string, string>;
  answer: Answer | null;
};

type ModelFacts = { version: string; classes: string[] };

type Session = {
  title: string;
  model: ModelFacts;
  classes: string[];
  cases: Case[];
  patients: string[];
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
  rerun: string;
  folder: string;
};

// Any of the page's elements.
type Part =
  & HTMLInputElement
  & Pick<HTMLImageElement, "naturalWidth" | "naturalHeight">
  & Pick<HTMLDialogElement, "open" | "showModal" | "close">;
