// Draws a dashboard's table with Grafana's own transformations, field overrides and component.
// The server's parts are stood in for: the data source, the list of options and the variables.
// Not `import`: Grafana 11's ES modules get a wrong default export from one of their dependencies.
const data = require("@grafana/data");
const {ThemeContext} = require("@grafana/ui");
const {Table} = require("./table.js");
const React = require("react");
const {createRoot} = require("react-dom/client");
const {lastValueFrom, of} = require("rxjs");

const theme = data.createTheme({colors: {mode: "light"}});
const root = createRoot(document.body.appendChild(document.createElement("div")));

// `results` has a list of {labels, value} for each query.
function toFrames(panel, results) {
  return results.map((rows, number) => {
    const {refId} = panel.targets[number];
    const labels = [...new Set(rows.flatMap(row => Object.keys(row.labels).sort()))];
    return data.toDataFrame({refId, fields: [
      {name: "Time", type: "time", values: rows.map(() => 0)},
      ...labels.map(name => ({name, type: "string", values: rows.map(row => row.labels[name] ?? "")})),
      {name: results.length > 1 ? `Value #${refId}` : "Value", type: "number",
       values: rows.map(row => row.value)}]});
  });
}

function optionsOf({defaults: {custom, ...standard}, overrides}) {
  const ids = new Set([...Object.keys(standard), ...Object.keys(custom).map(id => `custom.${id}`),
                       ...overrides.flatMap(({properties}) => properties.map(({id}) => id))]);
  return new data.FieldConfigOptionsRegistry(() => [...ids].map(id => ({
    id, name: id, path: id.replace("custom.", ""), isCustom: id.startsWith("custom."),
    process: value => value, shouldApply: () => true})));
}

const interpolator = variables => (text, scope) =>
  text.replace(/\$\{(.*?)(:percentencode)?\}/g, (whole, name, escape) => {
    const {frame, field, rowIndex} = scope?.__dataContext?.value ?? {};
    const [, column] = name.match(/^__data\.fields\.(.*)/) ?? [];
    const value = name == "__value.raw" ? field.values[rowIndex]
                  : column ? data.getFieldDisplayValuesProxy({frame, rowIndex})[column]?.text
                  : variables[name];
    return value === undefined ? whole : escape ? encodeURIComponent(value) : value;
  });

// What Grafana does from 12.2 on, when it loads a table with the options of earlier versions.
function migrate({overrides}) {
  for (const {properties} of overrides)
    for (const {id, value} of [...properties])
      if (id == "custom.hidden")
        properties.push({id: "custom.hideFrom.viz", value});
}

window.draw = async (panel, results, variables, width, height) => {
  migrate(panel.fieldConfig);
  let frames = toFrames(panel, results);
  for (const {id, options} of panel.transformations) {
    const {operator} = Object.values(data.standardTransformers).find(known => known.id == id);
    frames = await lastValueFrom(operator(options, {interpolate: text => text})(of(frames)));
  }
  const [frame] = data.applyFieldOverrides({
    data: frames, fieldConfig: panel.fieldConfig, fieldConfigRegistry: optionsOf(panel.fieldConfig),
    replaceVariables: interpolator(variables), theme});
  data.cacheFieldDisplayNames([frame]);
  root.render(
    <ThemeContext.Provider value={theme}>
      <div id="panel" key={panel.title} style={{width, height, font: "14px/22px sans-serif"}}>
        <Table data={frame} width={width} height={height} fieldConfig={panel.fieldConfig}
               initialSortBy={panel.options.sortBy} sortBy={panel.options.sortBy}/>
      </div>
    </ThemeContext.Provider>);
};
