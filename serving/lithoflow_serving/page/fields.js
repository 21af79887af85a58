// The inputs of each field, and the presentation of its predictions.

import { createElement, createParagraph, createTable, formatValue } from "./elements.js";

const PERMEABILITY_DIGITS = 3;

/**
 * The view of each field, by field name. The page lists only models of these fields.
 *
 * - `title`: the heading of the field's models in the list.
 * - `inputHint`: the accepted files.
 * - `settingLabels`: the label of each setting that has its own input.
 * - `previewAltText`: the alternative text of the preview image.
 * - `renderSummary(prediction, file)`: returns the elements above the preview.
 * - `renderDetails(prediction)`: optional; returns the elements below the preview.
 */
export const FIELD_VIEWS = {
  porous: {
    title: "Permeability",
    inputHint: "A segmented scan: TIFF, npy, npz, HDF5, MAT, MHA or raw.",
    settingLabels: {
      pore: "Pore value, such as 0",
      voxel_size: "Voxel size, such as 5um",
      axis: "Axis of flow: 0, 1 or 2",
    },
    previewAltText: "The three middle slices of the scan",
    renderSummary: renderPermeability,
  },
  micrograph: {
    title: "Micrographs",
    inputHint: "A greyscale image or volume: TIFF, PNG or npy.",
    settingLabels: { pixel_size: "Pixel size, such as 2um" },
    previewAltText: "The image before and after super-resolution",
    renderSummary: renderPixelSize,
  },
  strata: {
    title: "Soil layers",
    inputHint: "Soundings or samples: GEF, BRO-XML, AGS, CSV, xlsx or Parquet.",
    settingLabels: {},
    previewAltText: "The first holes, each with its measurements drawn over its layers",
    renderSummary: () => [createParagraph("The dotted line is the confidence, with 0 at the left.")],
    renderDetails: renderLayerTables,
  },
  seismic: {
    title: "Seismic facies",
    inputHint: "A survey or a section: SEG-Y or npy.",
    settingLabels: { inlines: "Inlines, such as 200:210" },
    previewAltText: "A section with its facies and their entropy",
    renderSummary: renderFaciesSummary,
  },
  fracture: {
    title: "Failure stages",
    inputHint: "A video of a compression test: MOV, MP4 or AVI.",
    settingLabels: { size: "Size of the face, such as 50x100mm" },
    previewAltText: "The areas of minerals and cracks over time, coloured by stage",
    renderSummary: renderStageTimeline,
  },
};

/** Formats a permeability in mD if `prediction` was made with a voxel size, else in voxel². */
export function formatPermeability(kVoxel2, prediction) {
  if (!prediction.k_md) return `${formatValue(kVoxel2, PERMEABILITY_DIGITS)} voxel²`;
  const kMillidarcy = (kVoxel2 * prediction.k_md) / prediction.k_voxel2;
  return `${formatValue(kMillidarcy, PERMEABILITY_DIGITS)} mD`;
}

function renderPermeability(prediction) {
  const elements = [
    createParagraph(formatPermeability(prediction.k_voxel2, prediction), "headline"),
    createParagraph(prediction.sealed ? "No path crosses the scan." : describeInterval(prediction)),
  ];
  if (!prediction.in_training_range) {
    const warning = "This scan is outside the range of the training data, so the interval may not hold.";
    elements.push(createParagraph(warning, "warning"));
  }
  return elements;
}

function describeInterval(prediction) {
  const direction = prediction.axis === null ? "The mean of three axes" : `Along axis ${prediction.axis}`;
  const [lower, upper] = prediction.interval_voxel2.map((bound) => formatPermeability(bound, prediction));
  return `${direction}. 90% interval: ${lower} to ${upper}.`;
}

function renderPixelSize(prediction) {
  if (!prediction.pixel_um) return [];
  return [createParagraph(`The output pixel size is ${formatValue(prediction.pixel_um)} µm.`)];
}

function renderLayerTables(prediction) {
  return [
    ...createTable("Layers", prediction.layers, ["hole_id", "top_m", "base_m", "label", "confidence"]),
    ...createTable("To review", prediction.review),
  ];
}

function renderFaciesSummary(prediction) {
  const percentage = formatValue(100 * prediction.review_share, 2);
  return [createParagraph(`Shown: ${prediction.shown}. ${percentage}% of all samples are flagged for review.`)];
}

/** Returns the video, and a button for each stage that seeks to its start. */
function renderStageTimeline(prediction, file) {
  const video = createElement("video", { src: URL.createObjectURL(file), controls: true, muted: true });
  video.onerror = () => video.remove(); // Browsers cannot play every format that the server reads.

  const buttons = prediction.stages.map(({ stage, start_s, end_s }) => {
    const label = `${stage.replace("_", " ")}, ${formatValue(start_s)} to ${formatValue(end_s)} s`;
    const button = createElement("button", { className: stage, type: "button" }, label);
    button.style.flexGrow = end_s - start_s;
    button.onclick = () => {
      video.currentTime = start_s;
    };
    return button;
  });
  return [video, createElement("div", { className: "timeline" }, buttons)];
}
