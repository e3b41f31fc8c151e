// Gives the unmodified copy beside this file the types of its npm package.
import uPlot from "uplot";
export default uPlot;
