async function (root, data) {
  async function unpack(text) {
    const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    return new Int8Array(await new Response(stream).arrayBuffer());
  }
  const [anatomy, ...maps] = await Promise.all([data.anatomy, ...data.maps].map(unpack));
  const [mapChoice, regionChoice, threshold] = root.querySelectorAll("select, input");
  const canvases = [...root.querySelectorAll("canvas")];
  const planes = [[1, 2], [0, 2], [0, 1]];
  const flat = ([i, j, k]) => (i * data.shape[1] + j) * data.shape[2] + k;
  const zAt = (voxel) => maps[mapChoice.selectedIndex][flat(voxel)] / data.stepsPerZ;
  let cursor;

  function colour(voxel) {
    const z = zAt(voxel), excess = Math.abs(z) - Number(threshold.value);
    if (excess <= 0) return Array(3).fill(4 * anatomy[flat(voxel)]);
    const green = Math.min(255, 40 + 60 * excess);
    return z > 0 ? [255, green, 0] : [0, green, 255];
  }

  function drawPlane(canvas, [across, up]) {
    const width = (canvas.width = data.shape[across]), height = (canvas.height = data.shape[up]);
    const image = new ImageData(width, height), voxel = [...cursor];
    for (voxel[up] = 0; voxel[up] < height; voxel[up]++) {
      for (voxel[across] = 0; voxel[across] < width; voxel[across]++) {
        const [dx, dy] = [across, up].map((axis) => Math.abs(voxel[axis] - cursor[axis]));
        const onCross = Math.min(dx, dy) === 0 && Math.max(dx, dy) * data.step > 8;
        const pixel = (height - 1 - voxel[up]) * width + voxel[across];
        image.data.set([...(onCross ? [70, 170, 90] : colour(voxel)), 255], 4 * pixel);
      }
    }
    canvas.getContext("2d").putImageData(image, 0, 0);
  }

  function draw() {
    canvases.forEach((canvas, index) => drawPlane(canvas, planes[index]));
    const mm = cursor.map((index, axis) => data.origin[axis] + index * data.step);
    const z = zAt(cursor), beyond = Math.abs(z) * data.stepsPerZ >= 127 ? " or beyond" : "";
    root.querySelector("output").textContent = `(${mm.join(", ")}) mm: z = ${z.toFixed(1)}${beyond}`;
  }

  function goToRegion() {
    const centre = data.centres[regionChoice.selectedIndex];
    cursor = centre.map((mm, axis) => Math.round((mm - data.origin[axis]) / data.step));
    draw();
  }

  canvases.forEach((canvas, index) => {
    canvas.onpointerdown = canvas.onpointermove = (event) => {
      if (!event.buttons) return;
      const shares = [event.offsetX / canvas.clientWidth, 1 - event.offsetY / canvas.clientHeight];
      planes[index].forEach((axis, n) => {
        const size = data.shape[axis];
        cursor[axis] = Math.max(0, Math.min(size - 1, Math.floor(shares[n] * size)));
      });
      draw();
    };
  });
  mapChoice.onchange = threshold.oninput = draw;
  regionChoice.onchange = goToRegion;
  goToRegion();
}
